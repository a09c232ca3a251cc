"""Input past each stated limit, in a process of its own under a memory cap. It prints what each case cost."""

import gzip
import resource
import sys
import time
from pathlib import Path

import icewake
from tests.support.fuzzing import HangError, handled

MEMORY_CAP = 2 * 2**30
CPU_SECONDS = 10
FULL = 15_900_000  # characters: as far past its limit as a script can take each case


def numbered(pattern, count, between=", "):
    return between.join(pattern.format(number, number + 1) for number in range(count))


def cases(session, folder):
    """Each is a statement, and what its refusal must say."""
    session.sql("CREATE TABLE t (a TEXT)")
    yield "SELECT 1" + " " * 16_000_000, "16,000,000 characters"
    yield f"CREATE VIEW v AS SELECT '{'x' * FULL}'", "1,000,000 characters"
    yield f"CREATE TASK k AS SELECT {'12345678, ' * 101_000} 1", "1,000,000 characters"
    yield "SELECT " + "(" * FULL, "nest 100 deep"
    yield "SELECT 1" + " + 1" * 10_001, "10,000 operators"
    yield "SELECT 1" + " OR a = 1" * (FULL // 9), "10,000 operators"
    yield "SELECT " + "NOT " * 50_000 + "TRUE", "nested too deeply"
    yield f"CREATE TABLE {'t' * 1_000_000} (a INT)", "255"
    yield f"CREATE TABLE wide ({numbered('c{} INT', 10_001)})", "10,000"
    yield "CREATE TASK k SCHEDULE = '8785 HOURS' AS SELECT 1", "366 days"
    yield f"CREATE TASK k SCHEDULE = 'USING CRON {'1,' * 1_000_000}1 * * * * UTC' AS SELECT 1", "500 characters"
    yield "CREATE TASK k TASK_AUTO_RETRY_ATTEMPTS = 31 AS SELECT 1", "0 to 30"
    yield f"CREATE TASK k USER_TASK_TIMEOUT_MS = {'9' * 1_000_000} AS SELECT 1", "64 bits"
    yield f"SELECT * FROM icewake.changes(since => '{'0' * 17}.{'A' * FULL}')", "not a whole vkey"
    yield "SELECT icewake.sink_add('s', 'file', '{\"path\": \"p\", \"batch_rows\": 1000001}')", "batch_rows"

    session.sql("CREATE VIEW v0 AS SELECT 1 AS a")
    yield numbered("CREATE VIEW v{1} AS SELECT a FROM v{0}", 21, ";") + "; SELECT * FROM v21", "20"
    session.sql("CREATE VIEW w0 AS SELECT 1 AS a")
    reading_forty = "CREATE VIEW w{1} AS " + " UNION ALL ".join(["SELECT a FROM w{0}"] * 40)
    yield numbered(reading_forty, 9, ";") + "; SELECT * FROM w9", "1,000"
    session.sql("CREATE PROCEDURE p0() AS BEGIN SELECT 1; END")
    yield numbered("CREATE PROCEDURE p{1}() AS BEGIN CALL p{0}(); END", 17, ";") + "; CALL p17()", "16"
    session.sql("CREATE PROCEDURE q0() AS BEGIN SELECT 1; END")
    yield (
        numbered("CREATE PROCEDURE q{1}() AS BEGIN " + "CALL q{0}(); " * 10 + "END", 12, ";") + "; CALL q12()",
        "10,000",
    )
    session.sql("CREATE TASK root AS SELECT 1")
    yield "EXECUTE TASK root ASYNC;" * 102, "100"
    yield "SELECT * FROM TABLE(INFORMATION_SCHEMA.TASK_HISTORY(RESULT_LIMIT => 1000000000))", "10,000"

    # Members of a gzip file follow one another, so these few megabytes hold a line of 4 GiB.
    endless = gzip.compress(b"x" * 2**24) * 256
    for name, content, said in (
        ("line.csv.gz", gzip.compress(b"a\n") + endless, "16,777,216"),
        ("string.json.gz", gzip.compress(b'{"a": "') + endless, "16,777,216"),
        ("deep.json", b'{"a": ' + b"[" * 10_000_000, "200"),
    ):
        (folder / name).write_bytes(content)
        yield f"COPY INTO t FROM '{folder / name}'", said


def main(folder):
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    faults = 0
    with icewake.connect(folder / "home") as session:
        for statement, expected in cases(session, folder):
            began, said = time.process_time(), None
            try:
                with handled(statement[:60], CPU_SECONDS):
                    try:
                        session.sql(statement)
                    except icewake.IcewakeError as error:
                        said = error.message
            except (HangError, MemoryError) as error:
                print(type(error).__name__)
            is_right = said is not None and expected in said and len(said) < 1000
            faults += not is_right
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
            print("ok" if is_right else "FAILED", f"{time.process_time() - began:.2f} s, {peak} MB:", end=" ")
            print(f"{statement[:40]} -> {said!s:.150}")
    sys.exit(faults)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
