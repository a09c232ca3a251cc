"""Steps 1 to 4, for every statement that writes to a table or consumes a stream."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

from icewake_shared.errors import ConflictError
from icewake_shared.model.claim import Claim, Move
from icewake_shared.model.record import new_id
from icewake_shared.names import ObjectName
from icewake_workers.consume import claims, receipts, recovery
from icewake_workers.consume.commit import Commit, RunAnew, Staged
from icewake_workers.context import Context
from icewake_workers.lake.table import LakeTable
from icewake_workers.lake.writer import check_writable
from icewake_workers.streams import pins
from icewake_workers.streams.pending import Batch, next_batch

MAX_RUNS = 30
_FILES_IN_A_CLAIM = 1000


class Write(Protocol):
    """A statement, as the protocol sees it. Each method may be called again when the statement is run anew."""

    streams: Sequence[ObjectName]

    def load_target(self) -> LakeTable: ...

    def run(self, target: LakeTable, batches: Sequence[Batch], on_create: Callable[[str], None]) -> Staged:
        """Write the data files, telling `on_create` of each."""

    def establish(self, target: LakeTable) -> LakeTable:
        """Create the target, if it does not exist yet."""
        return target


def write(context: Context, statement: Write) -> None:
    for attempt in range(MAX_RUNS):
        context.forget()
        streams = [recovery.read_stream(context.runtime, name) for name in statement.streams]
        target = statement.load_target()
        check_writable(target)
        context.target, context.polls = target.name, {}
        if claims.catch_up(context.state, streams, target):
            continue
        if context.step and (receipt := receipts.read(target, receipts.step_key(context.step))):
            return claims.advance(context.state, (), context.step, receipt.rows)
        try:
            return _run_once(context, statement, target, [next_batch(context, stream) for stream in streams])
        except RunAnew:
            recovery.pause(attempt)
    raise ConflictError(
        f"Other writers changed {target.name} each of the {MAX_RUNS} times that the statement ran. "
        "Nothing changed; try again when the table is quieter."
    )


def _run_once(context: Context, statement: Write, target: LakeTable, batches: Sequence[Batch]) -> None:
    files: list[str] = []
    try:
        staged = statement.run(target, batches, files.append)
        # Feeds are read as the statement runs, so their step 2 comes here.
        if claims.catch_up(context.state, [poll.feed for poll in context.polls.values()], target):
            raise RunAnew
        if staged.is_empty(target):
            advance(context, batches, staged.rows)
            return
        target = statement.establish(target)
        claim = Claim(
            id=new_id(),
            target=target.name,
            target_uuid=target.uuid,
            target_head=target.head,
            files=tuple(files[:_FILES_IN_A_CLAIM]),
            moves=_pinned_moves(context, batches),
            step=context.step,
            rows=staged.rows,
            lease_until=time.time() + context.settings.lease_seconds,
        )
        if claim.moves or claim.step:
            claims.place(context.state, claim)
    except BaseException:
        target.storage.discard(files)
        raise
    Commit(context, claim, target, staged, files).run()
    for batch in batches:
        pins.tidy(context, batch.stream)


def advance(context: Context, batches: Sequence[Batch], rows: int = 0) -> None:
    """Consume batches, and the pages that the statement has polled, where they go to no table."""
    # Raising an idle stream's order would only make a rival who has real rows lose the race.
    batches = [batch for batch in batches if not batch.is_idle]
    claims.advance(context.state, _pinned_moves(context, batches), context.step, rows)
    for batch in batches:
        pins.tidy(context, batch.stream)


@contextmanager
def consuming(context: Context, name: ObjectName) -> Iterator[Batch]:
    """The stream's next batch, which is consumed if the block ends cleanly."""
    batch = next_batch(context, recovery.read_stream(context.runtime, name))
    yield batch
    advance(context, [batch])


def _pinned_moves(context: Context, batches: Sequence[Batch]) -> tuple[Move, ...]:
    moves = tuple(batch.move() for batch in batches)
    for batch, move in zip(batches, moves, strict=True):
        pins.place(context, batch.stream.replace(watermark=move.end, order=move.order), batch.changes.table)
    return moves + tuple(
        Move(stream=feed.name, stream_id=feed.id, order_before=feed.order, order=feed.order.next, start=None, end=end)
        for feed, end in context.polls.values()
    )
