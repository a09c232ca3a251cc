"""What a table's metadata shows that its writer did, so that no test passes on an easier table than it meant to."""

from pyiceberg.manifest import DataFileContent

_KINDS = {
    DataFileContent.DATA: "data",
    DataFileContent.POSITION_DELETES: "position deletes",
    DataFileContent.EQUALITY_DELETES: "equality deletes",
}


def files_of(table, snapshot):
    """Such as "parquet data" and "puffin position deletes"."""
    return {
        f"{entry.data_file.file_format.name.lower()} {_KINDS[entry.data_file.content]}"
        for manifest in snapshot.manifests(table.io)
        for entry in manifest.fetch_manifest_entry(table.io)
    }


def features_of(history):
    table, oracle = history.table, history.oracle
    found = {f"v{table.format_version}"}
    for snapshot in table.snapshots():
        found |= files_of(table, snapshot)
    reachable = {own for ref in table.refs().values() for own in oracle.ancestry(ref.snapshot_id)}
    for snapshot in oracle.snapshots.values():
        operation, summary = snapshot.summary.operation.value, snapshot.summary.additional_properties
        signs = {
            operation: True,
            "copy-on-write": operation == "overwrite" and "deleted-data-files" in summary,
            "insert overwrite": "replace-partitions" in summary,
            "cherry-pick": "source-snapshot-id" in summary,
            "compacted data": operation == "replace" and "added-data-files" in summary,
            "compacted deletes": operation == "replace" and "added-delete-files" in summary,
            "rewritten manifests": operation == "replace" and int(summary.get("manifests-created", 0)) > 0,
            "rollback": snapshot.snapshot_id not in reachable,
            "expiry": table.snapshot_by_id(snapshot.snapshot_id) is None,
            "equal rows": max(oracle.bag(snapshot.snapshot_id).values(), default=0) > 1,
        }
        found |= {name for name, holds in signs.items() if holds}
    if len({snapshot.schema_id for snapshot in table.snapshots()}) >= 5:
        found.add("schema changes")
    if len({m.partition_spec_id for snapshot in table.snapshots() for m in snapshot.manifests(table.io)}) >= 2:
        found.add("spec changes")
    return found
