"""Faults that are injected into a real catalog's commit."""

from contextlib import contextmanager
from functools import partial

import pytest
from pyiceberg.exceptions import CommitStateUnknownException


class Crash(BaseException):
    """Stands for the death of the process: nothing catches it, and nothing cleans up."""


@contextmanager
def commits(session, *faults):
    """Each fault takes the place of one commit. It is given the function that would really make it."""
    original, remaining = session.catalog.commit_table, list(faults)

    def commit_table(*arguments):
        land = partial(original, *arguments)
        return remaining.pop(0)(land) if remaining else land()

    session.catalog.commit_table = commit_table
    try:
        yield
    finally:
        del session.catalog.commit_table
    assert remaining == []


def unanswered(landing=False, then=lambda: None):
    def fault(land):
        if landing:
            land()
        then()
        raise CommitStateUnknownException("timed out")

    return fault


def after(action):
    return lambda land: (action(), land())[1]


def crash(session, landing, statement):
    def fault(land):
        if landing:
            land()
        raise Crash

    with commits(session, fault), pytest.raises(Crash):
        session.sql(statement)
