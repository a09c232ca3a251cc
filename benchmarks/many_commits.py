"""Whether a target slows down as it takes commit after commit, with the documented upkeep and without."""

import argparse
import statistics
import tempfile
import time

import icewake

_SAMPLE = 50
_UPKEEP = "OPTIMIZE t; ALTER TABLE t EXPIRE SNAPSHOTS RETAIN LAST 10"


def commit_times(commits: int, upkeep_every: int | None) -> list[float]:
    seconds = []
    with tempfile.TemporaryDirectory() as home, icewake.connect(home) as session:
        session.sql("CREATE TABLE t (id INT, note VARCHAR)")
        for number in range(1, commits + 1):
            began = time.perf_counter()
            session.sql("INSERT INTO t VALUES (?, 'row')", [number])
            seconds.append(time.perf_counter() - began)
            if upkeep_every and number % upkeep_every == 0:
                session.sql(_UPKEEP)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commits", type=int, default=500)
    commits = parser.parse_args().commits
    commit_times(_SAMPLE, _SAMPLE)  # so that the first samples do not pay for imports
    print(f"| Upkeep | First {_SAMPLE} commits | Last {_SAMPLE} of {commits} | Ratio |\n| --- | --- | --- | --- |")
    for label, every in ((f"Every {_SAMPLE} commits", _SAMPLE), ("None", None)):
        seconds = commit_times(commits, every)
        first, last = statistics.median(seconds[:_SAMPLE]), statistics.median(seconds[-_SAMPLE:])
        print(f"| {label} | {first * 1000:.0f} ms | {last * 1000:.0f} ms | {last / first:.2f}x |")


if __name__ == "__main__":
    main()
