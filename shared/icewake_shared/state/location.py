"""Opening a home's state, and moving it between stores so that it is never in two places or in none."""

from contextlib import closing
from pathlib import Path
from typing import ClassVar

from icewake_shared.errors import ConfigError, redact
from icewake_shared.model.access import AuditEntry, Role
from icewake_shared.model.claim import Claim
from icewake_shared.model.feed import Feed, Tag
from icewake_shared.model.graph import FailedGraph, Join, Lane, Member
from icewake_shared.model.pipe import Pipe
from icewake_shared.model.record import NamedRecord, Record, new_id
from icewake_shared.model.routine import Procedure, View
from icewake_shared.model.run import GraphRun, Run
from icewake_shared.model.sink import Sink
from icewake_shared.model.stream import Stream
from icewake_shared.model.task import Task, TaskEdits, Warehouse
from icewake_shared.model.tenant import Tenant, Token
from icewake_shared.settings import Settings
from icewake_shared.state.records import Seal, State, Transaction, key_prefix
from icewake_shared.state.sqlite import SqliteStore
from icewake_shared.state.store import Store

STATE_FILE = "state.db"
NAMED: tuple[type[NamedRecord], ...] = (Stream, Task, View, Procedure, Pipe)
_USERS_OWN: tuple[type[NamedRecord], ...] = (*NAMED, Feed, Sink, Tag)
_MOVABLE: tuple[type[Record], ...] = (
    *_USERS_OWN,
    Claim,
    TaskEdits,
    Warehouse,
    Run,
    GraphRun,
    Member,
    Join,
    FailedGraph,
    Lane,
    Role,
    AuditEntry,
    Tenant,
    Token,
)


class Arrival(Record):
    """Names the last move into this store, so that a move that was cut short is finished and not repeated."""

    kind = "arrival"
    KEY: ClassVar[str] = "state"

    move_id: str

    @property
    def key(self) -> str:
        return self.KEY


def make_home(home: Path) -> None:
    try:
        home.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(f"Cannot use {home} as a home: {error.strerror}. Name a folder you can write to.") from None


def open_sqlite(home: Path) -> Store:
    make_home(home)
    return SqliteStore(home / STATE_FILE)


def open_redis(url: str, tenant: str) -> Store:
    from icewake_shared.state.redis import RedisStore

    return RedisStore(url, marker_prefix=f"{key_prefix(tenant)}commit:")


def open_state(settings: Settings) -> State:
    if settings.redis_url:
        _refuse_to_hide(settings, settings.redis_url)
        store = open_redis(settings.redis_url, settings.tenant)
    else:
        store = open_sqlite(settings.home)
    state = State(store, settings.tenant)
    try:
        state.read([])
    except ConfigError:
        store.close()
        raise
    return state


def _refuse_to_hide(settings: Settings, redis_url: str) -> None:
    if not (settings.home / STATE_FILE).exists():
        return
    with closing(open_sqlite(settings.home)) as store:
        if _object_count(State(store, settings.tenant, heed_seal=False)):
            raise ConfigError(
                f"The home {settings.home} keeps its streams and tasks in SQLite, and using Redis at "
                f"{redact(redis_url)} would hide them. Run `icewake up` with the same Redis URL to move them there, "
                "or unset ICEWAKE_REDIS_URL."
            )


def _object_count(state: State) -> int:
    return sum(len(state.keys(cls)) for cls in _USERS_OWN)


def move_state(source_store: Store, target_store: Store, tenant: str, advice: str) -> int:
    """Move a tenant's state, and return how many named objects moved. Safe to repeat after a crash.

    `advice` is the error that anyone who opens the source from now on gets.
    """
    source = State(source_store, tenant, heed_seal=False)
    target = State(target_store, tenant, heed_seal=False)
    seal = source.get(Seal, Seal.KEY)
    if seal is None:
        _refuse_collisions(source, target)
        seal = Seal(move_id=new_id(), advice=advice)
        source.put(seal)
    count = _object_count(source)
    records = [record for cls in _MOVABLE for record in source.scan(cls)]
    arrival = Arrival(move_id=seal.move_id)

    def arrive(tx: Transaction) -> None:
        old_seal = tx.get(Seal, Seal.KEY)
        if tx.get(Arrival, Arrival.KEY) != arrival:
            if old_seal:
                _clear(tx)  # left behind by a move out that was cut short
            for record in (*records, arrival):
                tx.put(record)
        if old_seal:
            tx.delete(old_seal)

    target.transact(arrive)
    source.transact(_clear)
    return count


def _clear(tx: Transaction) -> None:
    for cls in _MOVABLE:
        for record in tx.scan(cls):
            tx.delete(record)


def _refuse_collisions(source: State, target: State) -> None:
    if target.get(Seal, Seal.KEY):
        return
    for cls in _USERS_OWN:
        if both := sorted(set(source.keys(cls)) & set(target.keys(cls))):
            raise ConfigError(
                f"Both state stores hold a {cls.kind} named {both[0].replace('/', '.')}, so nothing was moved. "
                "Drop one of the two, or use another Redis database."
            )
