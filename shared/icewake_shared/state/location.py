"""Opening a home's state, and moving it between stores so that it is never in two places or in none."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from icewake_shared.errors import ConfigError, redact
from icewake_shared.model.access import Role
from icewake_shared.model.record import Record, new_id
from icewake_shared.model.tenant import DEFAULT_TENANT, Tenant, Token
from icewake_shared.settings import Settings
from icewake_shared.state import contents
from icewake_shared.state.kinds import USERS_OWN, Arrival, Layout
from icewake_shared.state.records import REGISTER, Seal, State, key_prefix
from icewake_shared.state.sqlite import SqliteStore
from icewake_shared.state.store import Change, Store

STATE_FILE = "state.db"
_COUNTED: tuple[type[Record], ...] = (*USERS_OWN, Role, Tenant, Token)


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


def open_store(settings: Settings) -> Store:
    """The store that the settings name, whatever it holds."""
    return open_redis(settings.redis_url, settings.tenant) if settings.redis_url else open_sqlite(settings.home)


def open_state(settings: Settings) -> State:
    refuse_to_hide(settings)
    store = open_store(settings)
    try:
        Layout.check(store)
        state = State(store, settings.tenant)
        state.read([])
    except BaseException:
        store.close()
        raise
    return state


def refuse_to_hide(settings: Settings) -> None:
    """Raise if the settings name a Redis, while the home's SQLite holds something that this process would serve."""
    if not settings.redis_url or not (settings.home / STATE_FILE).exists():
        return
    with closing(open_sqlite(settings.home)) as store:
        register = _raw(store, REGISTER)
        if settings.tenant == DEFAULT_TENANT:
            hides = _object_count(store, contents.tenants_in(store))
        else:
            is_known = register.get(Tenant, settings.tenant) or register.keys(Token, Token.of_tenant(settings.tenant))
            hides = _object_count(store, [settings.tenant]) or bool(is_known)
    if hides:
        raise ConfigError(
            f"The home {settings.home} keeps its streams, tasks and tokens in SQLite, and using Redis at "
            f"{redact(settings.redis_url)} would hide them. Run `icewake up` with the same Redis URL to move them "
            "there, or unset ICEWAKE_REDIS_URL."
        )


def move_state(source: Store, target: Store, tenant: str, advice: str) -> int:
    """Move every tenant and the register, and return how many named objects moved. Safe to repeat after a crash.

    `advice` is the error that anyone who opens the source from now on gets. `tenant` is the one that asks: any other
    that was once moved away on its own stays where it went.
    """
    for store in (source, target):
        Layout.check(store)
    if _seal(source, REGISTER) is None:
        _refuse_collisions(source, target)
        _raw(source, REGISTER).put(Seal(move_id=new_id(), advice=advice))
    records = contents.read(source).whole()
    names = {name for name in contents.tenants_in(source) if name in records or not _seal(source, name)}
    names |= {REGISTER, tenant}
    count = _object_count(source, names)
    while not target.commit(_arrival(source, target, names, records)):
        pass  # another process made the same move meanwhile
    source.commit(contents.erasure(source, names))
    return count


def _arrival(source: Store, target: Store, names: set[str], records: contents.Records) -> Change:
    was_left = _seal(target, REGISTER) is not None
    seals = {name: seal for name in names if (seal := _seal(source, name))}
    marks = [_raw(target, REGISTER).record_key(cls, cls.KEY) for cls in (Seal, Arrival)]
    expected = dict(zip(marks, target.read(marks), strict=True))

    def is_due(name: str) -> bool:
        sealed = name if name in seals else REGISTER
        return _raw(target, sealed).get(Arrival, Arrival.KEY) != Arrival(move_id=seals[sealed].move_id)

    due = set(filter(is_due, names.union(contents.tenants_in(target) if was_left else ())))
    # What a sealed store still holds was left behind by a move out that was cut short.
    change = contents.erasure(target, {name for name in due if was_left or _seal(target, name)})
    change.expected = expected
    for name in due:
        contents.write(change, _raw(target, name), records.get(name, ()))
    for name, seal in seals.items():
        contents.write(change, _raw(target, name), [Arrival(move_id=seal.move_id)])
    for name in names:
        contents.unseal(change, _raw(target, name))
    return change


def _refuse_collisions(source: Store, target: Store) -> None:
    records = contents.read(source).whole()  # so a damaged record too is found before anything is sealed
    if _seal(target, REGISTER):
        return
    for name, own in records.items():
        there = _raw(target, name)
        taken = {cls: set(there.keys(cls)) for cls in _COUNTED} if not _seal(target, name) else {}
        for record in own:
            cls = type(record)
            if record.key in taken.get(cls, ()) and (cls in USERS_OWN or there.get(cls, record.key) != record):
                where = "" if name in (REGISTER, DEFAULT_TENANT) else f" in the tenant {name}"
                raise ConfigError(
                    f"Both state stores hold a {cls.kind} named {record.key.replace('/', '.')}{where}, so nothing "
                    "was moved. Drop one of the two, or use another Redis database."
                )


def _raw(store: Store, tenant: str) -> State:
    return State(store, tenant, heed_seal=False)


def _seal(store: Store, tenant: str) -> Seal | None:
    return _raw(store, tenant).get(Seal, Seal.KEY)


def _object_count(store: Store, tenants: Iterable[str]) -> int:
    return sum(len(_raw(store, name).keys(cls)) for name in tenants for cls in _COUNTED)
