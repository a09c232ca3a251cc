"""Places in the change feed that are kept under a name. Their names are in no schema."""

from icewake_shared.model.record import NamedRecord
from icewake_shared.model.stream import Consumable


class Follower(Consumable):
    """Whatever reads the feed from a stored place."""

    tables: tuple[str, ...]  # patterns, each with its schema
    key_names: tuple[str, ...] = ()  # for the tables that have no key
    watermark: str  # a vkey


class Feed(Follower):
    kind = "feed"


class Tag(NamedRecord):
    kind = "tag"

    watermark: str
