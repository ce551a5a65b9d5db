"""Spark. The checks run inside it, and only aggregates come back."""

from collections.abc import Generator
from contextlib import suppress
from datetime import UTC
from itertools import islice
from typing import Any
from uuid import uuid4

from dq_ledger.engine.sources.failures import first_line
from dq_ledger.engine.sources.source import Batch, Limits, Session, Source
from dq_ledger.engine.sql.dialects import SPARK
from dq_ledger.engine.sql.table import Table, column_of, name_parts
from dq_ledger.errors import SourceError
from dq_ledger.rules.sql import Column

# These hold while the checks run, and are then set back.
_SETTINGS = {
    "spark.sql.variable.substitute": "false",
    "spark.sql.parser.escapedStringLiterals": "false",
}


class SparkSession(Session):
    """Runs queries under a tag of its own, by which they can be stopped."""

    def __init__(self, spark: Any, limits: Limits) -> None:
        super().__init__(limits)
        self.spark, self._tag = spark, f"{limits.label} {uuid4().hex}"
        if "connect" in type(spark).__module__:
            self._mark, self._unmark, self._stop = spark.addTag, spark.removeTag, spark.interruptTag
        else:  # A classic session's own tags can be stopped only by the thread that added them.
            context = spark.sparkContext
            self._mark, self._unmark, self._stop = context.addJobTag, context.removeJobTag, context.cancelJobsWithTag

    def _batches(self, sql: str, size: int, streamed: bool) -> Generator[Batch, None, None]:
        self._mark(self._tag)
        try:
            frame = self.spark.sql(sql)
            # PySpark gives a zoned timestamp in the machine's zone, and without it.
            zoned = [field.dataType.typeName() == "timestamp" for field in frame.schema]
            found = frame.toLocalIterator() if streamed else frame.take(size) if size == 2 else frame.collect()
            rows = (
                [
                    value.astimezone(UTC) if value and is_zoned else value
                    for value, is_zoned in zip(row, zoned, strict=True)
                ]
                for row in found
            )
            yield Batch(frame.columns, list(islice(rows, size)))
            while batch := list(islice(rows, size)):
                yield Batch(frame.columns, list(batch))
        finally:
            self._unmark(self._tag)

    def interrupt(self) -> None:
        self._stop(self._tag)


def _column(field: Any) -> Column:
    name = field.dataType.simpleString()
    # CHAR(n) is padded when it is read, and only the metadata tells it from a string.
    declared = field.metadata.get("__CHAR_VARCHAR_TYPE_STRING")
    if declared and ((column := column_of(SPARK, field.name, declared)).fields or column.kind == "text"):
        return column
    if field.dataType.typeName() == "struct":
        return Column(field.name, "struct", name, tuple(map(_column, field.dataType.fields)))
    if field.dataType.typeName() == "array":
        return Column(field.name, "other", name, (_column(type(field)("", field.dataType.elementType)),))
    return column_of(SPARK, field.name, name)


class Spark(Source):
    """A Spark session's tables, or one of its DataFrames."""

    dialect = SPARK

    def __init__(self, data: Any, limits: Limits) -> None:
        super().__init__(limits)
        self._frame = data if hasattr(type(data), "sparkSession") else None
        self.spark = data if self._frame is None else data.sparkSession
        self._view = f"dq_frame_{uuid4().hex}"
        self._before: dict[str, str] = {}

    def _connect(self) -> Session:
        return SparkSession(self.spark, self.limits)

    def table(self, name: str | None) -> Table:
        if not name and self._frame is None:
            raise SourceError("name the table of the Spark session that is to be checked")
        parts = [sql for _, sql in name_parts(SPARK, name or self._view)]
        try:
            for key in _SETTINGS.keys() - self._before.keys():
                self._before[key] = self.spark.conf.get(key)
                self.spark.conf.set(key, _SETTINGS[key])
            if not name and self._frame is not None:
                # Of a plan of its own: dropping a view of the frame itself would drop the user's cache of it.
                self._frame.where("true").createOrReplaceTempView(self._view)
            columns = tuple(map(_column, self.spark.table(".".join(parts)).schema))
        except Exception as error:
            raise SourceError(f"Spark cannot read {name or 'the DataFrame'}: {first_line(error)}") from None
        if name:
            return Table(SPARK, ".".join(parts), parts[-1], columns)
        return Table(SPARK, f"{parts[0]} data", "data", columns, portable="data")

    def close(self) -> None:
        super().close()
        with suppress(Exception):  # A session that has stopped has nothing to set back.
            for key, value in self._before.items():
                self.spark.conf.set(key, value)
            self.spark.catalog.dropTempView(self._view)
