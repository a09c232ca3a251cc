import pytest

from tests.support.webhook import Hook


@pytest.fixture
def hook():
    started = Hook()
    yield started
    started.stop()


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def session(session):
    session.sql("CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR)")
    return session
