"""What a delta must be, worked out in plain Python from Spark's own time-travel reads."""

from collections import Counter, defaultdict

from pyiceberg.types import ListType, MapType, StructType

from tests.support.rows import ACTION, IS_UPDATE, ROW_ID, as_arrow, difference, freeze


def project(value, written, wanted):
    """A value of one type as a value of a later or earlier one. Fields match by id."""
    if value is None:
        return None
    if isinstance(wanted, StructType):
        return {
            field.name: project(value[old.name], old.field_type, field.field_type)
            if (old := written.field(field.field_id))
            else None
            for field in wanted.fields
        }
    if isinstance(wanted, ListType):
        return [project(item, written.element_type, wanted.element_type) for item in value]
    if isinstance(wanted, MapType):
        return [(key, project(item, written.value_type, wanted.value_type)) for key, item in value]
    return value


class Oracle:
    """A row is a frozen tuple under `schema`. The snapshot None is the empty table."""

    def __init__(self, spark, name):
        self._spark = spark
        self._name = name
        self._read = {None: (None, [])}
        self._projected = {}
        self.snapshots = {}
        self.schema = None

    def catch_up(self, table):
        self.schema = table.schema()
        lineage = "_row_id" if table.format_version >= 3 else "CAST(NULL AS BIGINT) AS _row_id"
        for snapshot in table.snapshots():
            if (own := snapshot.snapshot_id) not in self.snapshots:
                rows = self._spark.query(f"SELECT *, {lineage} FROM {self._name} VERSION AS OF {own}")
                self._read[own] = table.schemas()[snapshot.schema_id].as_struct(), rows.to_pylist()
                self.snapshots[own] = snapshot

    def ids(self, snapshot_id):
        return sorted({row["id"] for row in self._read[snapshot_id][1]})

    def _rows(self, snapshot_id):
        """Each row with its lineage id."""
        if (memo := (snapshot_id, self.schema.schema_id)) not in self._projected:
            written, rows = self._read[snapshot_id]
            wanted = self.schema.as_struct()
            self._projected[memo] = [
                (tuple(map(freeze, project(row, written, wanted).values())), row["_row_id"]) for row in rows
            ]
        return self._projected[memo]

    def bag(self, snapshot_id):
        return Counter(row for row, _ in self._rows(snapshot_id))

    def net(self, start, end):
        return difference(self.bag(start), self.bag(end))

    def updates_by_key(self, start, end):
        place = [field.name for field in self.schema.fields].index("id")
        deleted, inserted = (defaultdict(list), defaultdict(list))
        for by_id, side in zip((deleted, inserted), self.net(start, end), strict=True):
            for row in side.elements():
                by_id[row[place]].append(row)
        return Counter(
            (old[0], inserted[key][0]) for key, old in deleted.items() if len(old) == len(inserted[key]) == 1
        )

    def updates_by_lineage(self, start, end):
        """Needs a table without equal rows, or it is open which copy is left to pair."""
        deleted, inserted = self.net(start, end)
        before = {lineage: row for row, lineage in self._rows(start) if row in deleted and lineage is not None}
        return Counter(
            (before[lineage], row) for row, lineage in self._rows(end) if row in inserted and lineage in before
        )

    def ancestry(self, snapshot_id):
        """Newest first, through expired snapshots too."""
        found = []
        while snapshot_id is not None:
            found.append(snapshot_id)
            snapshot_id = self.snapshots[snapshot_id].parent_snapshot_id
        return found

    def since_fork(self, start, end):
        shared = self.ancestry(start)
        return [own for own in self.ancestry(end) if own not in shared]

    def inserts(self, start, end):
        """An append-only delta by the key `id`: each snapshot's own inserts, less those that are updates."""
        total = Counter()
        for own in self.since_fork(start, end):
            parent = self.snapshots[own].parent_snapshot_id
            total += self.net(parent, own)[1] - Counter(new for _, new in self.updates_by_key(parent, own))
        return total


def updates_in(changes):
    """The (old, new) rows that a delta marks as updates. Each row id must be on exactly one of each."""
    halves = defaultdict(list)
    for row in as_arrow(changes).to_pylist():
        action, is_update, row_id = row.pop(ACTION), row.pop(IS_UPDATE), row.pop(ROW_ID)
        if is_update:
            halves[row_id].append((action, tuple(map(freeze, row.values()))))
    assert all(sorted(action for action, _ in pair) == ["DELETE", "INSERT"] for pair in halves.values())
    return Counter((dict(pair)["DELETE"], dict(pair)["INSERT"]) for pair in halves.values())
