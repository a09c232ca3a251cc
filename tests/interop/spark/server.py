"""Runs in Spark's own environment. Each line on stdin is a JSON request, and gets one JSON line in reply."""

import json
import os
import sys
from pathlib import Path

import pyarrow as pa
from pyspark.sql import SparkSession

SETTINGS = {
    "spark.master": "local[1]",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.memory": "1500m",
    # The tables are tiny, so compiling and planning are all that takes time.
    "spark.driver.extraJavaOptions": (
        "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC -Xms1500m -XX:MetaspaceSize=512m"
    ),
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.artifact.isolation.enabled": "false",
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.sources.partitionOverwriteMode": "dynamic",
    "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
}


class Server:
    def __init__(self, jars, settings):
        settings = SETTINGS | settings | {"spark.driver.extraClassPath": f"{jars}/*"}
        self.root = SparkSession.builder.config(map=settings).getOrCreate()
        self.sessions = {}

    def session(self, home):
        """Iceberg's JDBC catalog and pyiceberg's SQL catalog have the same tables, so one SQLite file serves both."""
        if home not in self.sessions:
            session = self.sessions[home] = self.root.newSession()
            for name, value in {
                "": "org.apache.iceberg.spark.SparkCatalog",
                ".type": "jdbc",
                ".uri": f"jdbc:sqlite:{home}/catalog.db",
                ".warehouse": f"{home}/warehouse",
                ".jdbc.schema-version": "V1",
                ".jdbc.busy_timeout": "30000",
                ".cache-enabled": "false",
            }.items():
                session.conf.set(f"spark.sql.catalog.icewake{name}", value)
            session.sql("CREATE NAMESPACE IF NOT EXISTS icewake.public")
            session.sql("USE icewake.public")
        return self.sessions[home]

    def run(self, home, sql):
        self.session(home).sql(sql)

    def query(self, home, sql, path):
        rows = self.session(home).sql(sql).toArrow()
        with pa.ipc.new_file(path, rows.schema) as file:
            file.write_table(rows)

    def _load(self, home, table):
        iceberg = self.root._jvm.org.apache.iceberg
        return iceberg, iceberg.spark.Spark3Util.loadIcebergTable(self.session(home)._jsparkSession, table)

    def read_records(self, home, table):
        iceberg, loaded = self._load(home, table)
        records = iceberg.data.IcebergGenerics.read(loaded).build().iterator()
        return [[_plain(record.get(place)) for place in range(record.size())] for record in records]

    def write_records(self, home, table, rows, delete_keys):
        iceberg, loaded = self._load(home, table)
        schema, spec, commit = loaded.schema(), loaded.spec(), loaded.newRowDelta()
        key = schema.select([schema.columns()[0].name()])
        key_ids = self.root.sparkContext._gateway.new_array(self.root._jvm.int, 1)
        key_ids[0] = key.columns()[0].fieldId()
        factory = iceberg.data.GenericAppenderFactory(schema, spec, key_ids, key, None)
        kind = iceberg.FileFormat.fromString(loaded.properties().get("write.format.default", "parquet"))
        files = iceberg.io.OutputFileFactory.builderFor(loaded, 0, 0).format(kind).build()

        def filled(writer, shape, rows):
            for row in rows:
                record = iceberg.data.GenericRecord.create(shape)
                for place, (column, value) in enumerate(zip(shape.columns(), row, strict=True)):
                    is_time = value is not None and column.type().toString() == "time"
                    record.set(place, self.root._jvm.java.time.LocalTime.parse(value) if is_time else value)
                writer.write(record)
            writer.close()
            return writer

        if rows:
            commit.addRows(filled(factory.newDataWriter(files.newOutputFile(), kind, None), schema, rows).toDataFile())
        if delete_keys:
            writer = factory.newEqDeleteWriter(files.newOutputFile(), kind, None)
            commit.addDeletes(filled(writer, key, [[value] for value in delete_keys]).toDeleteFile())
        commit.commit()


def _plain(value):
    return value.toString() if hasattr(value, "toString") else value


def main():
    # The JVM inherits stdout, and must not write among the replies.
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    server = Server(Path(sys.argv[1]), json.loads(sys.argv[2]))
    for line in sys.stdin:
        method, arguments = json.loads(line)
        try:
            reply = {"value": getattr(server, method)(*arguments)}
        except Exception as error:
            reply = {"error": "\n".join(line for line in str(error).splitlines() if not line.startswith("\t"))}
        print(json.dumps(reply), file=replies)
    server.root.stop()


if __name__ == "__main__":
    main()
