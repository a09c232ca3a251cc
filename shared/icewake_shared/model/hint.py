"""Word that a table has committed."""

from icewake_shared.model.record import Record
from icewake_shared.names import ObjectName


class Hint(Record):
    """It lasts until a scheduler takes it. It names no catalog, as processes may know one by different names."""

    kind = "hint"

    table: ObjectName

    @property
    def key(self) -> str:
        return self.table.key
