"""Editions: keys that change with every write to records of a kind, so that a watcher need not read the records.

They are written blind, and so cause no conflict. They only save work: watchers also look now and then regardless.
"""

from icewake_shared.model.record import new_id

ANY = "any"
WATCHED = ("task", "stream", "run", "lane", "sink", "hint", "role", "warehouse", "tenant")


def key(prefix: str, kind: str = ANY) -> str:
    return f"{prefix}edition:{kind}"


def renewed(prefix: str, kind: str) -> dict[str, str]:
    """What to write along with a record."""
    return dict.fromkeys((key(prefix, kind), key(prefix)), new_id()) if kind in WATCHED else {}
