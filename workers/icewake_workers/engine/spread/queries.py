"""One query, run by each worker over its own part."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pyarrow as pa
from sqlglot import exp

from icewake_workers.delta.executor import Executor, OneCore
from icewake_workers.delta.on_ray.stages import Stages
from icewake_workers.delta.parts import Batches, Part, Reader, chained, combined
from icewake_workers.engine.inputs import Input, Shape
from icewake_workers.engine.relations import ChangeScan, TableScan
from icewake_workers.engine.sandbox import Sandbox, Sql
from icewake_workers.engine.spread import NotSpreadError, rowwise

SMALL_BYTES = 64 * 2**20
_TOO_LARGE = "a second relation is too large to copy to every worker"


@dataclass(frozen=True)
class _Run:
    sql: Sql
    shapes: tuple[Shape, ...]
    memory: int
    clock: dict[str, str]
    lossless: bool

    def __call__(self, *readers: Reader) -> Batches:
        with Sandbox(OneCore(self.memory), for_writing=True) as sandbox:
            sandbox.stop_clock(self.clock)
            for shape, reader in zip(self.shapes, readers, strict=True):
                shape.register(sandbox, reader)
            sandbox.export(lossless=self.lossless)
            yield from sandbox.execute(self.sql).batches


class SpreadQuery:
    """A translated query, with the rows of its small relations. Of the `parted` ones, a worker has a part."""

    def __init__(
        self, executor: Executor, sandbox: Sandbox, tree: exp.Expr, inputs: Iterable[Input], parted: Sequence[Shape]
    ) -> None:
        rowwise.check(tree, parted[0].name, sandbox)
        small = [it for it in inputs_of(tree, inputs) if all(it.shape is not shape for shape in parted)]
        if any(size_of(it) > SMALL_BYTES for it in small):
            raise NotSpreadError(_TOO_LARGE)
        self.sql = Sql.of(tree)
        self.is_repeatable = rowwise.is_repeatable(self.sql)
        self._shapes = (*parted, *(it.shape for it in small))
        self._small = [_all_rows(executor, it) for it in small]
        self._memory, self._clock = worker_memory(executor), sandbox.clock()

    def over(self, stages: Stages, parts: Iterable[Sequence[Part]], lossless: bool = False) -> list[Part]:
        """The answer over each of `parts`, which has one for each parted relation."""
        run = _Run(self.sql, self._shapes, self._memory, self._clock, lossless)
        copies = [chained(stages.put(rows)) for rows in self._small]
        return [combined(run, [*own, *copies]) for own in parts]


def worker_memory(executor: Executor) -> int:
    """A task has one core, and the memory that a core has here."""
    return executor.memory // executor.threads


def inputs_of(tree: exp.Expr, inputs: Iterable[Input]) -> list[Input]:
    names = {table.name for table in tree.find_all(exp.Table)}
    return [it for it in inputs if it.shape.name in names]


def size_of(source: Input) -> int:
    """The bytes of the files that it reads, if it can be read in parts."""
    relation = source.relation
    return relation.size(source.conditions) if isinstance(relation, TableScan | ChangeScan) else 0


def largest(executor: Executor, inputs: Iterable[Input]) -> Input:
    size, found = max(((size_of(it), it) for it in inputs), key=lambda pair: pair[0], default=(0, None))
    if not (found and size and executor.would_use_ray(size)):
        raise NotSpreadError("it reads less than ICEWAKE_RAY_MIN_BYTES")
    return found


def parts_of(stages: Stages, executor: Executor, source: Input) -> list[Part]:
    assert isinstance(source.relation, TableScan | ChangeScan)
    return stages.bundled(source.relation.parts(stages, executor, source.shape.columns, source.conditions))


def _all_rows(executor: Executor, source: Input) -> list[pa.RecordBatch]:
    batches, room = [], SMALL_BYTES
    for batch in source.read(executor):
        if (room := room - batch.nbytes) < 0:
            raise NotSpreadError(_TOO_LARGE)
        batches.append(batch)
    return batches
