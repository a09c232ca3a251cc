import pytest

from tests.interop.spark.client import Spark, started


@pytest.fixture(scope="session")
def spark_server(tmp_path_factory):
    with started(tmp_path_factory.mktemp("spark")) as server:
        yield server


@pytest.fixture
def spark(spark_server, session, home):
    """Spark on the same catalog as `session`."""
    return Spark(spark_server, session, home)
