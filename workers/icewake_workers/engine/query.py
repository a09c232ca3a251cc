"""Running one query: its sources are bound to relations, and the rest is left to DuckDB."""

import getpass
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa
from sqlglot import exp

from icewake_shared.names import Name, ObjectName
from icewake_shared.syntax.tasks import HAS_DATA, PREDECESSOR_VALUE, is_call
from icewake_shared.syntax.tokens import DIALECT
from icewake_shared.syntax.trees import name_of
from icewake_workers.context import Context
from icewake_workers.engine import casing, pushdown, table_functions, types
from icewake_workers.engine.arguments import value_of
from icewake_workers.engine.narrowing import Narrowing
from icewake_workers.engine.relations import Relation, TargetScan
from icewake_workers.engine.rewrites import REWRITES
from icewake_workers.engine.sandbox import INTERNAL, Answer, Sandbox
from icewake_workers.engine.sources import TARGET, Sources, sources_in
from icewake_workers.lake.filters import Condition
from icewake_workers.lake.table import LakeTable
from icewake_workers.streams.gate import answer_call
from icewake_workers.streams.pending import Batch

_MAX_NAME = 200
_JSON = pa.json_(pa.large_string())


class Query:
    """`consumed` fixes the streams' batches. Without it, streams are previewed."""

    def __init__(
        self,
        context: Context,
        tree: exp.Expr,
        consumed: Sequence[Batch] | None = None,
        target: TargetScan | None = None,
    ) -> None:
        self._context, self._target = context, target
        self._tree = tree = tree.copy()
        name_outputs(tree)
        batches: Mapping[ObjectName, Batch] | None = None if consumed is None else {b.stream.name: b for b in consumed}
        self._nested = _answer_argument_queries(context, tree, consumed)
        sources = Sources(context, tree, batches)
        self._bound = [
            (node, target if target and node.meta.get(TARGET) else sources.relation_for(node))
            for node in sources_in(tree)
        ]
        self.relations = [relation for _, relation in self._bound]

    def reads(self, table: LakeTable) -> bool:
        directly = any(relation.table and relation.table.uuid == table.uuid for relation in self.relations)
        return directly or any(query.reads(table) for query in self._nested)

    def plan(self) -> list[tuple[Name, Relation, list[Condition]]]:
        """The tables and streams, each with the filters that it would be read with. The query is spent after this."""
        named = [(name_of(node), node, it) for node, it in self._bound if isinstance(node, exp.Table) and it.table]
        _give_aliases(self._tree, [node for node, _ in self._bound])
        return [(name, relation, _conditions(node, relation)) for name, node, relation in named]

    def run(self, sandbox: Sandbox) -> Answer:
        tree = self._tree
        self._answer_session_functions()
        _give_aliases(tree, [node for node, _ in self._bound])
        renames = casing.settle_case(tree, [relation.schema for relation in self.relations])
        nodes = [_point_at(node, f"{INTERNAL}{number}") for number, (node, _) in enumerate(self._bound)]
        for node, relation in zip(nodes, self.relations, strict=True):
            self._register(sandbox, node, relation, renames)
        narrowing = Narrowing(tree, self._target) if self._target and not renames else None
        for rewrite in REWRITES:
            rewrite(tree)
        answer = sandbox.run(tree, narrowing.apply if narrowing else None)
        names = [casing.restore(name) for name in answer.schema.names]
        if names == answer.schema.names:
            return answer
        schema = pa.schema([field.with_name(name) for field, name in zip(answer.schema, names, strict=True)])
        return Answer(schema, answer.types, (batch.rename_columns(names) for batch in answer.batches))

    def _answer_session_functions(self) -> None:
        for node in list(self._tree.find_all(exp.Anonymous, exp.CurrentSchema, exp.CurrentDatabase, exp.CurrentUser)):
            if isinstance(node, exp.CurrentSchema):
                node.replace(exp.Literal.string(".".join(part.stored for part in self._context.schema)))
            elif isinstance(node, exp.CurrentDatabase):
                node.replace(exp.Literal.string(self._context.catalogs.default_name))
            elif isinstance(node, exp.CurrentUser):
                node.replace(exp.Literal.string(_user()))
            elif is_call(node, HAS_DATA, PREDECESSOR_VALUE):
                node.replace(exp.convert(answer_call(self._context, node)))

    def _register(self, sandbox: Sandbox, node: exp.Table, relation: Relation, renames: dict[str, str]) -> None:
        every = relation.schema.names
        columns = every if renames.keys() & every else pushdown.needed_columns(self._tree, node, every)
        stored = relation.table.schema.fields if relation.table else ()
        as_json = {field.name for field in stored if types.is_variant(field)}
        conditions = _conditions(node, relation)
        fields = [(renames.get(n, n), _JSON if n in as_json else relation.schema.field(n).type) for n in columns]
        schema = pa.schema(fields or [(f"{INTERNAL}none", pa.null())])  # DuckDB wants at least one column

        def read() -> Iterator[pa.RecordBatch]:
            for batch in relation.read(self._context.executor, columns, conditions):
                arrays = [_JSON.wrap_array(batch[name]) if name in as_json else batch[name] for name in columns]
                yield pa.RecordBatch.from_arrays(arrays or [pa.nulls(batch.num_rows)], schema=schema)

        sandbox.register(node.name, schema, read)


def _conditions(node: exp.Table, relation: Relation) -> list[Condition]:
    stored = relation.table.schema.fields if relation.table else ()
    return pushdown.conditions_on(node, [field for field in stored if not types.is_variant(field)])


def _answer_argument_queries(context: Context, tree: exp.Expr, consumed: Sequence[Batch] | None) -> list[Query]:
    """Our own table functions take constants, so an argument that holds a query is computed first."""
    calls = filter(None, map(table_functions.call_in, sources_in(tree)))
    queries = []
    for value in [value_of(argument) for call in calls for argument in call.expressions]:
        if value.find(exp.Query) and value.root() is tree:
            queries.append(Query(context, exp.select(exp.cast(value.copy(), "varchar")), consumed))
            with Sandbox(context.executor) as sandbox:
                value.replace(exp.convert(next(queries[-1].run(sandbox).batches)[0][0].as_py()))
    return queries


def _user() -> str:
    """The account that runs the statement, as in the summaries of our snapshots."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"


def name_outputs(tree: exp.Expr) -> None:
    """A computed column is named by its text, before any rewrite changes that."""
    while isinstance(tree, exp.SetOperation | exp.Subquery):
        tree = tree.this
    if isinstance(tree, exp.Select):
        named = (exp.Alias, exp.Column, exp.Star, exp.Dot, exp.Columns)
        tree.set(
            "expressions",
            [
                output
                if isinstance(output, named)
                else exp.Alias(
                    this=output, alias=exp.to_identifier(output.sql(DIALECT).lower()[:_MAX_NAME], quoted=True)
                )
                for output in tree.expressions
            ],
        )


def _give_aliases(tree: exp.Expr, sources: Sequence[exp.Expr]) -> None:
    """Keep `orders.id` and `mart.orders.id` working once the tables go by internal names."""
    bare = [node for node in sources if isinstance(node, exp.Table) and not node.alias]
    namesakes = Counter((id(node.parent_select), node.name.lower()) for node in bare)
    aliases: dict[int, list[tuple[list[str], exp.Expr]]] = {}
    for node in bare:
        parts = [part.name.lower() for part in node.parts]
        clash = namesakes[id(node.parent_select), parts[-1]] > 1
        alias = exp.to_identifier(".".join(parts), quoted=True) if clash else node.parts[-1].copy()
        node.set("alias", exp.TableAlias(this=alias))
        aliases.setdefault(id(node.parent_select), []).append((parts, alias))
    for column in list(tree.find_all(exp.Column)):
        qualifier = [part.name.lower() for part in column.parts[:-1]]
        select = column.parent_select if len(qualifier) > 1 else None
        while select:
            # Either name may be the longer one: the schema is optional in FROM, and the catalog in both.
            fits = [
                (min(len(parts), len(qualifier)), alias)
                for parts, alias in aliases.get(id(select), ())
                if all(a == b for a, b in zip(reversed(parts), reversed(qualifier), strict=False))
            ]
            if fits:
                column.replace(exp.Column(this=column.this, table=max(fits, key=lambda fit: fit[0])[1].copy()))
                break
            select = select.parent_select


def _point_at(node: exp.Table | exp.TableFromRows, name: str) -> exp.Table:
    kept = {key: node.args.get(key) for key in ("alias", "joins", "laterals", "pivots", "sample")}
    table = exp.Table(this=exp.to_identifier(name), **kept)
    node.replace(table)
    return table
