"""Changes the sources, as another engine would: no fault reaches it, and the cluster is not told of its commits.

It prints the number of steps done after each, and stops when its input closes.
"""

import select
import sys
from itertools import count
from pathlib import Path

import icewake
from chaos import model

_PAUSE_SECONDS = 1.5


def write(session: icewake.Session, landing: Path, number: int, step: model.Step) -> None:
    session.sql(f"INSERT INTO events VALUES {', '.join(map(str, step.events))}")
    changes = ", ".join(f"({key}, {'NULL' if value is None else value})" for key, value in step.balances.items())
    session.sql(
        f"""MERGE INTO accounts a USING (VALUES {changes}) AS c (id, balance) ON a.id = c.id
        WHEN MATCHED AND c.balance IS NULL THEN DELETE
        WHEN MATCHED THEN UPDATE SET a.balance = c.balance
        WHEN NOT MATCHED AND c.balance IS NOT NULL THEN INSERT VALUES (c.id, c.balance)"""
    )
    draft = landing / f"{number}.tmp"
    draft.write_text("id,amount\n" + "".join(f"{event},{amount}\n" for event, amount in step.events))
    draft.rename(draft.with_suffix(".csv"))


def main(seed: int, landing: Path) -> None:
    with icewake.connect() as session:
        for number in count():
            write(session, landing, number, model.step(seed, number))
            print(number + 1, flush=True)
            if select.select([sys.stdin], [], [], _PAUSE_SECONDS)[0]:
                return


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]))
