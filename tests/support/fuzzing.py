"""Seeded spoiling of good input. FUZZ_SEED and FUZZ_TIMES give other and longer runs."""

import os
import random
import signal
from contextlib import contextmanager

import icewake

ODD_TEXT = (
    *" \0\n'\"\\;?:%*./(){[éßİ٣²\u202e\u00a0\ud800😀",
    *("", "$$", "/*", "--", "..", "''", '""', "x" * 300),
    *("-1", "0", "1e999", "9" * 30, "9" * 5000, "0x", "1.", "NULL", "NaN"),
)


def rounds(count):
    """The same dice, so many times."""
    dice = random.Random(os.environ.get("FUZZ_SEED", "1"))
    return [dice] * int(count * float(os.environ.get("FUZZ_TIMES", 1)))


def spoil(dice, parts, spares):
    """The parts after a few edits, which take new ones from `spares`."""
    parts = list(parts)
    for _ in range(dice.choice([1, 1, 2, 4])):
        at = dice.randint(0, len(parts))
        end = at + dice.choice([1, 1, 2, 5])
        match dice.randrange(6):
            case 0:
                del parts[at:end]
            case 1:
                del parts[at:]
            case 2:
                parts[at:end] *= dice.choice([2, 40])
            case 3:
                parts[at:at] = [dice.choice(spares)]
            case 4:
                parts[at : at + 1] = [dice.choice(spares)]
            case 5:
                parts[at : at + 1] = [dice.choice(ODD_TEXT)]
    return parts


class HangError(BaseException):
    pass


@contextmanager
def handled(what, cpu_seconds=10):
    """The block may succeed, or raise an error of ours. Its time is CPU time, which a busy machine does not stretch."""

    def give_up(*_):
        raise HangError(f"{what!r:.2000} took over {cpu_seconds} s")

    before = signal.signal(signal.SIGPROF, give_up)
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
    try:
        yield
    except Exception as error:
        if not isinstance(error, icewake.IcewakeError) or error.code == "internal":
            error.add_note(f"The input was {what!r:.2000}")
            raise
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)
