"""What has been read of a ledger: how far in each chain, and which Parquet files hold the rows."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache
from hashlib import sha256

import orjson
from pydantic import Field

from dq_ledger.ledger.events import FORMAT_VERSION, Record
from dq_ledger.ledger.layout import digest
from dq_ledger.query.database import script
from dq_ledger.query.rows import TABLES

# Raise this when the rows or the snapshot change in a way that sql/tables.sql does not show.
_REVISION = 1
# Caches and segments of another layout are never read.
LAYOUT = digest(FORMAT_VERSION, _REVISION, script("tables"))[:8]


class Damage(Record):
    """A span of positions that the views lack."""

    first: int
    last: int
    path: str
    problem: str


class LiveRuleset(Record):
    """A ruleset that has not ended, and its newest run."""

    ruleset: str
    dag_id: str | None
    run_id: str


class Cursor(Record):
    """How far one chain has been read. It is also a row of `stored.chains`."""

    id: int
    stream: str
    key: str
    asset: str
    first: int
    last: int
    # The hash that the next object must hold; None if the last one is damaged.
    hash: str | None = None
    lost: tuple[tuple[int, int], ...] = ()
    damage: tuple[Damage, ...] = ()
    # Checksums of the last object and of the damaged ones. If one changes, the chain is read again.
    marks: dict[int, str] = Field(default_factory=dict)
    # The position and checksum of the first object read, which tell a chain that was cut short from another chain.
    origin: tuple[int, str] = (0, "")
    rulesets: tuple[LiveRuleset, ...] = ()
    # Whether the newest object may have faults, so that it is worth reading.
    unclean: bool = False
    # The time that the newest data stands for, and when the asset will be overdue.
    data_as_of: datetime | None = None
    overdue_at: datetime | None = None


class Part(Record):
    """A Parquet file with rows of one table. It never changes."""

    name: str = Field(pattern=rf"^({'|'.join(TABLES)})-[0-9a-f]{{32}}(\.small)?\.parquet$")
    rows: int
    sha256: str

    @property
    def table(self) -> str:
        return self.name.partition("-")[0]


@dataclass(frozen=True)
class Snapshot:
    """The cache's table of contents. Compaction publishes one in the ledger, with its parts."""

    cursors: tuple[Cursor, ...] = ()
    parts: tuple[Part, ...] = ()
    next_id: int = 0
    # How many events the parts hold, those that expired or were replaced included.
    events: int = 0

    @property
    def positions(self) -> int:
        """How many positions the chains span."""
        return sum(cursor.last - cursor.first + 1 for cursor in self.cursors)

    def parts_of(self, table: str) -> list[Part]:
        """That table's parts, oldest first."""
        return [part for part in self.parts if part.table == table]

    @cached_property
    def damage(self) -> list[str]:
        """One line for each damaged chain."""
        return [
            f"the views lack part of {cursor.asset!r}: the ledger object {fault.path} {fault.problem}; "
            "run `dq verify` to see the damage and how to carry on"
            for cursor in self.cursors
            for fault in cursor.damage[:1]
        ]

    def encode(self) -> bytes:
        """Lines of JSON: the hash of the rest, the parts, then the cursors."""
        header = {"parts": [vars(part) for part in self.parts], "next_id": self.next_id, "events": self.events}
        body = b"\n".join([orjson.dumps(header), *(cursor.model_dump_json().encode() for cursor in self.cursors)])
        return _seal(body) + b"\n" + body


@lru_cache(maxsize=2)
def decode(data: bytes) -> Snapshot | None:
    """The snapshot in those bytes, or None if they are damaged."""
    seal, _, body = data.partition(b"\n")
    if seal != _seal(body):
        return None
    first, *lines = body.split(b"\n")
    try:
        header = orjson.loads(first)
        parts = tuple(map(Part.model_validate, header["parts"]))
        return Snapshot(tuple(map(_cursor, lines)), parts, header["next_id"], header["events"])
    except (ValueError, KeyError, TypeError):
        return None


@lru_cache(maxsize=16_384)
def _cursor(line: bytes) -> Cursor:
    # Few lines differ from one snapshot to the next.
    return Cursor.model_validate_json(line)


def _seal(body: bytes) -> bytes:
    return orjson.dumps({"seal": sha256(body).hexdigest()})
