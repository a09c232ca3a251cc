"""What the writer does, step by step, and so what every target must hold. It uses nothing of Icewake."""

import random
from typing import NamedTuple

EVENTS_PER_STEP = 5
_ACCOUNTS = 12


class Step(NamedTuple):
    events: list[tuple[int, int]]  # (id, amount); they are appended to a table, and land as a file too
    balances: dict[int, int | None]  # by account; None closes it


def step(seed: int, number: int) -> Step:
    dice, first = random.Random(f"{seed}/{number}"), number * EVENTS_PER_STEP
    events = [(event, dice.randrange(1, 1000)) for event in range(first, first + EVENTS_PER_STEP)]
    *kept, closed = dice.sample(range(_ACCOUNTS), 4)
    return Step(events, {**dict.fromkeys(kept, number), closed: None})


class Truth(NamedTuple):
    events: list[tuple[int, int]]
    balances: dict[int, list[int | None]]  # each that an account has had, in order

    @classmethod
    def after(cls, seed: int, steps: int) -> "Truth":
        truth = cls([], {})
        for events, balances in (step(seed, number) for number in range(steps)):
            truth.events.extend(events)
            for account, balance in balances.items():
                if balance is not None or truth.balances.get(account, [None])[-1] is not None:
                    truth.balances.setdefault(account, []).append(balance)
        return truth

    @property
    def accounts(self) -> list[tuple[int, int]]:
        return [(account, past[-1]) for account, past in self.balances.items() if past[-1] is not None]
