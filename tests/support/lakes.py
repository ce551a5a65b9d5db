"""Delta and Iceberg tables, also with the deletes that only other writers than deltalake and PyIceberg make."""

import json
import struct
import zlib
from pathlib import Path
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, write_deltalake
from pyiceberg import manifest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table.snapshots import Operation, Snapshot, Summary
from pyiceberg.table.update import AddSnapshotUpdate, SetSnapshotRefUpdate
from pyiceberg.typedef import Record
from pyroaring import BitMap

from dq_ledger.engine.sources.opening import open_source

_Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"


def rows_of(source, where=None, **options):
    """What rules see, in the order of the column id."""
    with open_source(source, where=where, **options) as data:
        query = data.rows.select([data.rows.table.visible])
        return data.source.connection.sql(f"{query} ORDER BY id").to_arrow_table().to_pylist()


class Delta:
    def __init__(self, folder, rows, partition=None, **options):
        self.path = str(folder / "orders")
        write_deltalake(self.path, rows, partition_by=partition, **options)

    @property
    def table(self):
        return DeltaTable(self.path)

    @property
    def version(self):
        return str(self.table.version())

    def append(self, rows):
        write_deltalake(self.path, rows, mode="append", schema_mode="merge")

    def delete(self, condition):
        self.table.delete(condition)

    def replace_column(self, old, new):
        """Drop `old`, and give `new` its name. The table must have column mapping."""
        about = self.last("metaData")
        schema = json.loads(about["schemaString"])
        kept = [each for each in schema["fields"] if each["name"] != old]
        schema["fields"] = [each | {"name": old} if each["name"] == new else each for each in kept]
        self.commit({"metaData": about | {"schemaString": json.dumps(schema)}})

    def theirs(self):
        return pa.table(self.table.scan()).to_pylist()

    def last(self, kind):
        logs = sorted(Path(self.path).glob("_delta_log/*.json"))
        actions = [json.loads(line) for log in logs for line in log.read_text().splitlines()]
        return [action[kind] for action in actions if kind in action][-1]

    def commit(self, *actions):
        log = Path(self.path, f"_delta_log/{int(self.version) + 1:020d}.json")
        log.write_text("\n".join(map(json.dumps, actions)))

    def mark_deleted(self, positions):
        """Give the newest file a deletion vector."""
        added = self.last("add")
        data = struct.pack("<iqi", 1681511377, 1, 0) + BitMap(positions).serialize()
        name = uuid4()
        framed = b"\1" + struct.pack(">i", len(data)) + data + struct.pack(">I", zlib.crc32(data))
        Path(self.path, f"deletion_vector_{name}.bin").write_bytes(framed)
        coded = "".join(_Z85[word // 85**n % 85] for word in struct.unpack(">4I", name.bytes) for n in range(4, -1, -1))
        vector = {"storageType": "u", "pathOrInlineDv": coded, "offset": 1, "sizeInBytes": len(data)}
        features = {"readerFeatures": ["deletionVectors"], "writerFeatures": ["deletionVectors"]}
        self.commit(
            {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}},
            {"remove": {"path": added["path"], "dataChange": True}},
            {"add": added | {"deletionVector": vector | {"cardinality": len(positions)}}},
        )


class _DeleteManifest(manifest.ManifestWriterV2):
    def content(self):
        return manifest.ManifestContent.DELETES

    @property
    def _meta(self):
        return super()._meta | {"content": "deletes"}


class Iceberg:
    def __init__(self, folder, rows, partition=None, **properties):
        folder.mkdir(exist_ok=True)
        catalog = SqlCatalog("tests", uri=f"sqlite:///{folder}/catalog.db", **{"warehouse": str(folder), **properties})
        catalog.create_namespace("shop")
        self.table = catalog.create_table("shop.orders", rows.schema)
        self.path = self.table.location()
        with self.table.update_spec() as spec:
            for name in partition or ():
                spec.add_identity(name)
        self.table.append(rows)

    @property
    def version(self):
        return str(self.table.current_snapshot().snapshot_id)

    def append(self, rows):
        with self.table.update_schema() as schema:
            schema.union_by_name(rows.schema)
        self.table.append(rows)

    def delete(self, condition):
        self.table.delete(condition)

    def replace_column(self, old, new):
        with self.table.update_schema() as schema:
            schema.delete_column(old)
        with self.table.update_schema() as schema:
            schema.rename_column(new, old)

    def theirs(self):
        return self.table.scan().to_arrow().to_pylist()

    def mark_deleted(self, positions):
        """Give the newest file a delete file."""
        target = next(iter(self.table.scan().plan_files())).file
        marks = pa.table({"file_path": [target.file_path] * len(positions), "pos": positions})
        self._commit_deletes(marks, manifest.DataFileContent.POSITION_DELETES, target.partition)

    def delete_keys(self, keys, *partition, upsert=False):
        """Commit an equality delete file with the values of these columns, as Flink does.

        That of an `upsert` has the sequence number of the rows that were last appended.
        """
        schema = self.table.schema().select(*keys)
        rows, ids = pa.table(keys, schema.as_arrow()), [each.field_id for each in schema.fields]
        content = manifest.DataFileContent.EQUALITY_DELETES
        self._commit_deletes(rows, content, Record(*partition), upsert=upsert, equality_ids=ids)

    def _commit_deletes(self, rows, content, partition, upsert=False, **fields):
        table, parent = self.table, self.table.current_snapshot()
        number, stem = parent.sequence_number + 1, uuid4()
        marks, listed, listing = (f"{self.path}/{name}" for name in (f"data/{stem}", f"{stem}-m.avro", f"{stem}.avro"))
        pq.write_table(rows, marks)
        file = manifest.DataFile.from_args(
            content=content,
            file_path=marks,
            file_format=manifest.FileFormat.PARQUET,
            partition=partition,
            record_count=len(rows),
            file_size_in_bytes=Path(marks).stat().st_size,
            **fields,
        )
        with _DeleteManifest(table.spec(), table.schema(), table.io.new_output(listed), number, "null") as writer:
            entry = {"snapshot_id": number, "sequence_number": number - upsert, "data_file": file}
            writer.add_entry(manifest.ManifestEntry.from_args(status=manifest.ManifestEntryStatus.ADDED, **entry))
        output = table.io.new_output(listing)
        with manifest.write_manifest_list(2, output, number, parent.snapshot_id, number, "null") as lister:
            lister.add_manifests([writer.to_manifest_file(), *parent.manifests(table.io)])
        snapshot = Snapshot(
            snapshot_id=number,
            parent_snapshot_id=parent.snapshot_id,
            sequence_number=number,
            manifest_list=listing,
            summary=Summary(Operation.DELETE),
            schema_id=table.schema().schema_id,
        )
        moved = SetSnapshotRefUpdate(ref_name="main", type="branch", snapshot_id=number)
        table.catalog.commit_table(table, (), (AddSnapshotUpdate(snapshot=snapshot), moved))
        table.refresh()
