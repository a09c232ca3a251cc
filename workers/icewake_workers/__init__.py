"""The data plane: reading and writing Iceberg tables, deltas, SQL, and the worker that runs tasks."""
