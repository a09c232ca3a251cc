import pytest


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def session(session):
    session.sql("CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR)")
    return session
