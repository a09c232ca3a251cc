"""A claim in the state store, and the receipt that answers it in the target table."""

from typing import ClassVar

from icewake_shared.model.record import FORMAT, Frozen, IdentifiedRecord
from icewake_shared.model.stream import Order, Position
from icewake_shared.names import ObjectName, TableName


class Move(Frozen):
    """Where one stream goes if a statement commits."""

    stream: ObjectName
    stream_id: str
    order_before: Order
    order: Order
    start: int | None
    end: Position


class Step(Frozen):
    """One statement of one attempt at a task run."""

    task: ObjectName
    task_id: str
    run_id: str
    attempt: int
    ordinal: int


class Claim(IdentifiedRecord):
    """A commit that may be on its way. The streams and the run that it names point back to it."""

    kind = "claim"
    BY_EXPIRY: ClassVar[str] = "expiry"

    target: TableName
    target_uuid: str
    target_head: int | None = None
    files: tuple[str, ...] = ()  # staged, for recovery to delete if they never land
    moves: tuple[Move, ...] = ()
    step: Step | None = None
    rows: int = 0
    lease_until: float
    revoked: bool = False
    in_doubt: bool = False

    @staticmethod
    def on_table(table_uuid: str) -> str:
        return f"on:{table_uuid}"

    def indexes(self) -> dict[str, float]:
        return {self.on_table(self.target_uuid): 0, self.BY_EXPIRY: self.lease_until}


class Receipt(Frozen):
    """Proof, kept in the target, that a claim's commit landed. A stream's holds its move, and a load's its ledger."""

    format: int = FORMAT
    claim_id: str
    written_at: float
    position: Position | None = None
    order: Order | None = None
    ledger: tuple[str, ...] | None = None  # the paths of its parts
    rows: int = 0
