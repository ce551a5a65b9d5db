"""Who gets which alerts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dq_ledger.base.names import listed
from dq_ledger.errors import DQError

Target = Callable[[Any], object]
# A notifier or a callback, several, or those by the rule's owner.
Targets = Target | Sequence[Target] | Mapping[str, Target | Sequence[Target]] | None

EVERYONE_ELSE = "*"


@dataclass(frozen=True)
class Routes:
    """A task's targets, by kind of alert and then by owner."""

    targets: dict[str, dict[str, list[Target]]]
    repeat: bool

    @classmethod
    def of(cls, repeat: bool, **given: Targets) -> "Routes | None":
        """The routes of a task's `on_` arguments, or None if it has none."""
        targets = {}
        for kind, value in given.items():
            by_owner = value if isinstance(value, Mapping) else {EVERYONE_ELSE: value}
            if value:
                targets[kind] = {owner: listed(each) for owner, each in by_owner.items()}
                if not all(callable(target) for each in targets[kind].values() for target in each):
                    raise DQError(f"on_{kind} takes a notifier or a function, a list of them, or a dict by owner")
        return cls(targets, repeat) if targets else None

    def owners(self, kind: str) -> set[str]:
        """The owners who have targets of their own."""
        return self.targets.get(kind, {}).keys() - {EVERYONE_ELSE}

    def route(self, kind: str, owner: str | None) -> str | None:
        """The key under which this owner's alerts of that kind go, if they go anywhere."""
        return next((key for key in (owner, EVERYONE_ELSE) if key in self.targets.get(kind, {})), None)
