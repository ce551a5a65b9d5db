"""What every event has, whatever its stream. docs/ledger-format.md is the specification."""

from dataclasses import dataclass
from typing import Generic, TypeVar
from uuid import uuid4

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from dq_ledger.base.times import now

FORMAT_VERSION = 2


class Record(BaseModel):
    """A value that the ledger holds. Unknown fields are ignored, so that later releases can add some."""

    model_config = ConfigDict(frozen=True, extra="ignore", defer_build=True)


class Event(Record):
    """The first line of an object. The chain fills in `position` and all that follows it."""

    kind: str
    format_version: int = FORMAT_VERSION
    uid: str = Field(default_factory=lambda: uuid4().hex)
    asset: str
    position: int = 0
    recorded_at: AwareDatetime = Field(default_factory=now)
    hash: str = ""
    previous_hash: str | None = None
    # Names the store that the writer proved able to create-if-absent, which spares the next writer the proof.
    store: str = ""
    # The spans of positions whose loss someone has accepted, both ends included.
    lost: tuple[tuple[int, int], ...] = ()

    def accepts_loss_of(self, position: int) -> bool:
        return any(first <= position <= last for first, last in self.lost)


E = TypeVar("E", bound=Event)


@dataclass(frozen=True)
class Stream(Generic[E]):
    """A top-level folder of the ledger. Each asset has one chain of objects in it."""

    name: str
    # What an event of an unknown kind is read as.
    base: type[E]
    kinds: tuple[type[E], ...] = ()

    def model(self, kind: object) -> type[E]:
        return next((model for model in self.kinds if model.model_fields["kind"].default == kind), self.base)
