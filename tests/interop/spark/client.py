"""Starting the Spark that scripts/ensure-spark installed, and talking to it."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow as pa

INSTALLED = Path(__file__).parents[3] / ".tools" / "spark"


class SparkError(Exception):
    pass


class Server:
    def __init__(self, process, folder):
        self._process = process
        self.folder = folder

    def call(self, method, *arguments):
        print(json.dumps([method, arguments]), file=self._process.stdin, flush=True)
        try:
            line = self._process.stdout.readline()
        except BaseException:
            # After a timeout the late reply would be taken for the answer to the next request.
            os.killpg(self._process.pid, signal.SIGKILL)
            raise
        if not line:
            raise SparkError(f"Spark has stopped. Its log ends:\n{(self.folder / 'spark.log').read_text()[-3000:]}")
        reply = json.loads(line)
        if "error" in reply:
            raise SparkError(f"{reply['error']}\nin {method}{str(arguments)[:1000]}")
        return reply["value"]


@contextmanager
def started(folder, settings=None):
    assert (INSTALLED / "installed").exists(), "Spark is not installed. Run scripts/ensure-spark."
    python = INSTALLED / "venv" / "bin" / "python"
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("SPARK_", "PYSPARK_"))}
    environment |= {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "localhost",
        "SPARK_LOCAL_DIRS": str(folder),
        "PYSPARK_PYTHON": str(python),
        "TZ": "UTC",
    }
    with (
        (folder / "spark.log").open("w") as log,
        subprocess.Popen(
            [python, "-I", Path(__file__).with_name("server.py"), INSTALLED / "jars", json.dumps(settings or {})],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            cwd=folder,
            env=environment,
            start_new_session=True,
        ) as process,
    ):
        try:
            yield Server(process, folder)
        finally:
            with suppress(BrokenPipeError, subprocess.TimeoutExpired):
                process.stdin.close()
                process.wait(20)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


class Spark:
    """Spark on the catalog of one home, in the schema `public`."""

    def __init__(self, server, session, home):
        session.sql("CREATE SCHEMA IF NOT EXISTS public")
        self._server = server
        self._home = str(home)

    def run(self, *statements):
        for statement in statements:
            self._server.call("run", self._home, statement)

    def query(self, sql):
        path = self._server.folder / "rows.arrow"
        self._server.call("query", self._home, sql, str(path))
        return pa.ipc.open_file(path.read_bytes()).read_all()

    def read_records(self, table):
        """Through Iceberg's generic Java reader, for the types that Spark lacks. Times come as text."""
        return self._server.call("read_records", self._home, table)

    def write_records(self, table, rows=(), delete_keys=()):
        """One commit through Iceberg's generic Java writer, with equality deletes on the first column."""
        self._server.call("write_records", self._home, table, rows, delete_keys)
