"""One statement's DuckDB. It sees the relations that are registered with it, and nothing of the machine."""

import re
import shutil
import tempfile
import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import duckdb
import pyarrow as pa
from sqlglot import ErrorLevel, exp
from sqlglot import errors as sqlglot_errors

from icewake_shared.errors import DataError, IcewakeError, LimitError, SqlError, UnsupportedError
from icewake_workers.delta.executor import Executor
from icewake_workers.engine import dialect
from icewake_workers.engine.dialect import macros

T = TypeVar("T")

INTERNAL = macros.PREFIX
_RESULT_BATCH_ROWS = 65_536
_LOCKED_DOWN = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "allow_persistent_secrets": False,
    "python_enable_replacements": False,
    "ieee_floating_point_ops": False,  # so that 1/0 is an error and not infinity
}
_DATA_ERRORS = (duckdb.DataError, duckdb.InvalidInputException)
_DUCKDB_ADVICE = re.compile(
    r"\s*((?<=by zero) in expression|Use TRY\(|You might need|Candidate functions|Use \"SET|LINE \d+:).*", re.DOTALL
)


@dataclass
class Answer:
    schema: pa.Schema
    types: list[Any]  # DuckDB's own, which tell JSON and UUID from text
    batches: Iterator[pa.RecordBatch]


class _Scannable:
    """DuckDB scans a relation once for each mention, and each scan needs a reader of its own."""

    def __init__(self, schema: pa.Schema, open_reader: Callable[[], Iterator[pa.RecordBatch]]) -> None:
        self._schema = schema
        self._open_reader = open_reader

    def __arrow_c_schema__(self) -> object:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.RecordBatchReader.from_batches(self._schema, self._open_reader()).__arrow_c_stream__()


class Sandbox:
    def __init__(self, executor: Executor, *, for_writing: bool = False) -> None:
        self._folder = tempfile.mkdtemp(prefix="icewake-")
        self._halt = executor.halt
        self._failure: BaseException | None = None
        self._readers: list[Generator[pa.RecordBatch, None, None]] = []
        self._macros: set[str] = set()
        self._described: dict[str, list[tuple[str, str]]] = {}
        self._lock = threading.Lock()
        self._helper = ThreadPoolExecutor(1, thread_name_prefix="icewake-query")
        sizing = {"threads": executor.threads, "memory_limit": f"{executor.memory // 2}B"}
        own = {"temp_directory": self._folder, "arrow_large_buffer_size": for_writing}
        self.connection = duckdb.connect(config=_LOCKED_DOWN | sizing | own)  # type: ignore[arg-type]
        self.connection.execute(
            "SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'; SET enable_progress_bar = false;"
            "SET enable_external_access = false; SET allowed_configs = ['disabled_optimizers'];"
            "SET lock_configuration = true"
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        idle = self._helper.submit(lambda: None)
        while wait([idle], timeout=0.02).not_done:
            self.connection.interrupt()  # repeated, as one that comes before the query has started is lost
        self._helper.shutdown()
        self.connection.close()
        for reader in self._readers:
            if not reader.gi_running:  # type: ignore[attr-defined]
                reader.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def register(self, name: str, schema: pa.Schema, read: Callable[[], Iterator[pa.RecordBatch]]) -> None:
        def guarded() -> Generator[pa.RecordBatch, None, None]:
            try:
                yield from read()
            except Exception as error:
                self._failure = self._failure or error  # DuckDB would pass on only its text
                raise

        def open_reader() -> Iterator[pa.RecordBatch]:
            self._readers.append(reader := guarded())
            return reader

        self.connection.register(name, _Scannable(schema, open_reader))

    def run(self, tree: exp.Expr, prepare: Callable[["Sandbox", exp.Expr], None] | None = None) -> Answer:
        """Translates the tree in place. `prepare` may then change it."""
        with _translating():
            dialect.translate(tree, self._describe)
        if prepare:
            with self._translated(tree):
                self._bind(_sql_of(tree))  # so that a mistake is found before any work is done
                prepare(self, tree)
        sql = _sql_of(tree)
        with self._translated(tree):
            relation = self._bind(sql)
            types = relation.types
            reader = self._interruptibly(lambda: relation.to_arrow_reader(_RESULT_BATCH_ROWS))

        def batches() -> Iterator[pa.RecordBatch]:
            with self._translated(tree):
                while (batch := self._interruptibly(lambda: next(reader, None))) is not None:
                    yield batch

        return Answer(reader.schema, types, batches())

    def keep(self, name: str, query: exp.Expr) -> int | None:
        """Store a translated query's rows as a table, and count them. None if it cannot stand alone."""
        sql = _sql_of(query)
        try:
            columns = self._bind(sql).columns
        except duckdb.BinderException:
            return None
        if len({column.lower() for column in columns}) < len(columns):
            return None
        created = self._interruptibly(lambda: self.connection.execute(f"CREATE TABLE {name} AS {sql}").fetchall())
        return int(created[0][0])

    def column(self, sql: str) -> tuple[pa.Array, Any]:
        """The one column of a query of our own, and its type in DuckDB."""
        relation = self.connection.sql(sql)
        return relation.to_arrow_table().column(0).combine_chunks(), relation.types[0]

    def join_as_written(self) -> None:
        """From now on, the right side of a join is the one that is hashed."""
        self.connection.execute("SET disabled_optimizers = 'join_order,build_side_probe_side'")

    def _bind(self, sql: str) -> duckdb.DuckDBPyRelation:
        for definition in macros.definitions_for(sql, self._macros):
            self.connection.execute(definition)
        statements = self.connection.extract_statements(sql)
        if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
            raise UnsupportedError("Only a query can stand here.")
        return self.connection.sql(sql)

    def _describe(self, sql: str) -> list[tuple[str, str]]:
        if sql not in self._described:
            self._halt.check()
            try:
                relation = self._bind(sql)
                self._described[sql] = list(zip(relation.columns, map(str, relation.types), strict=True))
            except duckdb.Error:
                self._described[sql] = []
        return self._described[sql]

    def apply(self, array: pa.Array, build: Callable[[Any, duckdb.DuckDBPyConnection], Any]) -> pa.Array:
        """Evaluate an expression over one array, even while a query is streaming. Raises DuckDB's own errors."""
        with self._lock:
            cursor = self.connection.cursor()
        with cursor:
            rows = cursor.from_arrow(pa.table({"value": array}))
            result = rows.select(build(duckdb.ColumnExpression("value"), cursor)).to_arrow_table()
            return result.column(0).combine_chunks()

    def _interruptibly(self, call: Callable[[], T]) -> T:
        """Ctrl-C reaches only the main thread, and only while that runs Python."""
        if threading.current_thread() is not threading.main_thread():
            return call()
        # A Ctrl-C while the pool starts its thread makes the pool lose track of it, so that must not be a real call.
        self._helper.submit(lambda: None).result()
        outcome = self._helper.submit(call)
        while wait([outcome], timeout=0.2).not_done:  # a signal that comes just before a wait does not end it
            pass
        return outcome.result()

    @contextmanager
    def _translated(self, tree: exp.Expr) -> Iterator[None]:
        try:
            with self._halt.interrupting(self.connection.interrupt):
                yield
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            self._halt.check()
            if self._failure:
                raise self._failure from None
            raise _translate(error, tree) from None


def _sql_of(tree: exp.Expr) -> str:
    with _translating():
        return tree.sql("duckdb", identify=True, unsupported_level=ErrorLevel.RAISE)


@contextmanager
def _translating() -> Iterator[None]:
    try:
        yield
    except sqlglot_errors.UnsupportedError as error:
        first = str(error).partition("\n")[0]
        raise UnsupportedError(f"{first.replace(' in DuckDB', '').rstrip('.')}.") from None
    except (sqlglot_errors.ParseError, AttributeError, IndexError) as error:
        # sqlglot's parser lets some calls through that lack an argument.
        raise SqlError("A function has the wrong arguments.") from error


def reason_of(error: Exception) -> str:
    """DuckDB's message, without its name for the error or its advice on settings that users cannot change."""
    if ours := macros.FAILURE.search(str(error).partition("\n\nLINE ")[0]):
        return ours[1]
    text = _DUCKDB_ADVICE.sub("", re.sub(r"^[\w ]+ Error: ", "", str(error)))
    text = re.sub(rf',? ?"(?:[^"]*\.)?{INTERNAL}\w+"', "", text)
    return " ".join(text.split()).removesuffix("Candidate bindings:").rstrip(".! ")[:1000]


def _translate(error: Exception, tree: exp.Expr) -> IcewakeError:
    if "Out of Memory" in str(error):
        return LimitError("The statement needs more memory than it may use. Raise ICEWAKE_MEMORY_LIMIT.")
    if "Max expression depth" in str(error):
        return LimitError("An expression is nested more than 1,000 deep. Use IN, a join, or several statements.")
    if f'"{INTERNAL}row" must appear in the GROUP BY' in str(error):
        return SqlError("An aggregate cannot stand directly in UPDATE or MERGE. Put it in a subquery.")
    reason = reason_of(error)
    column = re.match(r'Referenced column "(.*?)" (?:was )?not found.*?(?:Candidate bindings: (.*))?$', reason)
    function = re.match(r"\w+ Function with name \"?(.*?)\"? (?:does not exist|is not in the catalog)", reason)
    if column:
        reason = f"Column {column[1]} does not exist" + (f". Did you mean {column[2]}?" if column[2] else "")
    elif function:
        reason = f"The function {function[1].upper()} does not exist, or is not supported"
    named = [function[1]] if function else re.findall(r'"(.*?)"', str(error).partition("\n")[0])
    is_data = isinstance(error, _DATA_ERRORS) or not isinstance(error, duckdb.Error)
    return (DataError if is_data else SqlError)(
        reason + ("" if reason.endswith("?") else "."), offset=_find(tree, named)
    )


def _find(tree: exp.Expr, names: list[str]) -> int | None:
    """Where the user wrote the last of the names that a message quotes."""
    for name in reversed(names):
        places = [
            node.meta["start"]
            for node in tree.find_all(exp.Identifier, exp.Anonymous)
            if node.name.lower() == name.lower() and "start" in node.meta
        ]
        if places:
            return int(min(places))
    return None
