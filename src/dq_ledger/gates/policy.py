"""What a gate asks of an asset."""

from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, ValidationError, model_validator

from dq_ledger.base.names import asset_name, listed, suggestion
from dq_ledger.base.scoring import Dimension
from dq_ledger.base.text import counted
from dq_ledger.base.times import as_reads, format_duration, parse_duration
from dq_ledger.errors import PolicyError

MAX_WINDOW = 10_000
MAX_DEPTH = 120


Score = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1, le=MAX_WINDOW)]
Duration = Annotated[
    timedelta, BeforeValidator(parse_duration), PlainSerializer(lambda value: f"{value.total_seconds():f}s")
]
Names = Annotated[tuple[str, ...], BeforeValidator(listed)]
Assets = Annotated[tuple[str, ...], BeforeValidator(lambda assets: [asset_name(each) for each in listed(assets)])]
Dags = Annotated[
    tuple[str, ...], BeforeValidator(lambda dags: [getattr(each, "dag_id", each) for each in listed(dags)])
]


class QualityPolicy(BaseModel):
    """The conditions of a gate, as a value that several gates can share.

    Every policy asks for a scored run and no open fault. The *window* is the recent runs whose scores are judged.

    Args:
        min_score: The least score, from 0 to 1, of each run in the window. The comparison is exact: 19 of 20 meets
            0.95. By default any score will do.
        reads: Which slices the consumer reads, and so whose faults count. "all", the default, is every slice. "new" is
            those that the triggering runs checked, or else each ruleset's newest run. A period such as "7d" is those
            whose `as_of` is that recent. A fault on the whole table, or a failed load, always counts.
        last: How many runs the window has. By default 1.
        within: Make the window a period up to now, such as "24h", instead of the `last` runs. Its start is included.
        aggregate: "mean" holds the window's mean score against `min_score`. By default "min", the lowest score.
        min_runs: The fewest runs that the window may have. By default `last`.
        max_age: How old the newest run's `as_of` may be, such as "26h".
        max_failed: The most rules that may have failed or errored, in any slice that is read and any run of the window.
        must_pass: Rules that must have passed in their ruleset's newest run, where a warning or a skip is no pass, and
            that may fail on no slice that is read.
        dimensions: A least score for each of these dimensions, such as `{"completeness": 0.99}`. Each must be measured.
        ruleset: Count only this ruleset's results. It must not have been retired.
        partition: Count only runs and faults with these labels, of which each needs a run. By default the partition
            keys of the triggering events.
        upstream: `True` also requires that the asset was built from data without faults. A `QualityPolicy` is what each
            ancestor must meet instead. By default `False`.
        ignore: With `upstream`, ancestors that are not judged. Their own inputs still are.
        depth: With `upstream`, how many levels of ancestors are judged. By default all.
        allow_updates_from: The ids of DAGs that may update the asset, or fail to, without a check.

    Examples:
        >>> strict = QualityPolicy(min_score=0.95, last=3, max_age="26h", upstream=True)
        >>> gate = require_quality(orders, policy=strict)
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    min_score: Score | None = None
    reads: Annotated[str, BeforeValidator(as_reads)] = "all"
    last: Count = 1
    aggregate: Literal["min", "mean"] = "min"
    within: Duration | None = None
    min_runs: Count | None = None
    max_age: Duration | None = None
    max_failed: Annotated[int, Field(ge=0)] | None = None
    must_pass: Names = ()
    dimensions: dict[Dimension, Score] = Field(default_factory=dict)
    ruleset: str | None = None
    partition: Names = ()
    upstream: "bool | QualityPolicy" = False
    ignore: Assets = ()
    depth: Annotated[int, Field(ge=1, le=MAX_DEPTH)] | None = None
    allow_updates_from: Dags = ()

    def __init__(self, /, **keys: Any) -> None:
        try:
            super().__init__(**keys)
        except ValidationError as error:
            # What is wrong with a policy for ancestors says more than that it is no bool either.
            errors = [each for each in error.errors() if each["loc"] != ("upstream", "bool")]
            raise PolicyError("; ".join(dict.fromkeys(map(_explain, errors)))) from None

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.within is not None and self.last != 1:
            raise ValueError("give last (a number of runs) or within (a period), not both")
        if self.within is None and self.runs_needed > self.last:
            raise ValueError(f"min_runs is {self.min_runs}, which a window of last={self.last} can never hold")
        if not self.upstream and (self.ignore or self.depth):
            raise ValueError("ignore and depth shape the lineage walk, which is off; add upstream=True")
        return self

    @property
    def runs_needed(self) -> int:
        return self.min_runs or self.last

    @property
    def selects(self) -> bool:
        """Whether only some of a run's task runs count."""
        return bool(self.partition or self.ruleset)

    @property
    def judges_window(self) -> bool:
        """Whether it asks more of the runs than that there is a scored one."""
        scores = self.min_score is not None or self.max_failed is not None or self.dimensions
        return bool(scores or self.selects or self.within or self.max_age or self.runs_needed > 1)

    def for_ancestors(self) -> "QualityPolicy":
        """What each ancestor must meet."""
        return self.upstream if isinstance(self.upstream, QualityPolicy) else QualityPolicy(min_score=self.min_score)

    def to_dict(self) -> dict[str, Any]:
        """The keys that differ from their defaults, as JSON values."""
        return self.model_dump(mode="json", exclude_defaults=True)

    def __str__(self) -> str:
        if self.within is not None:
            window = f"the runs of the past {format_duration(self.within)}"
        else:
            window = "the last run" if self.last == 1 else f"the last {self.last} runs"
        how = "" if window == "the last run" else "each of " if self.aggregate == "min" else "the mean of "
        clauses = [
            "no open fault" + {"all": "", "new": " in the new data"}.get(self.reads, f" in the past {self.reads}"),
            self.min_score and f"{how}{window} scores at least {self.min_score}",
            self.min_runs and f"at least {counted(self.min_runs, 'run')}",
            self.max_age and f"the newest at most {format_duration(self.max_age)} old",
            self.max_failed == 0 and "no failed rule",
            self.max_failed
            and f"at most {counted(self.max_failed, 'failed rule')} in each slice and each run of the window",
            self.must_pass and f"{', '.join(self.must_pass)} must pass",
            *(f"{name} at least {score}" for name, score in self.dimensions.items()),
            self.ruleset and f"ruleset {self.ruleset} only",
            self.partition and f"partition {', '.join(self.partition)} only",
            self.upstream is True and "built from good data",
            isinstance(self.upstream, QualityPolicy) and f"in each ancestor ({self.upstream})",
            self.depth and f"up to {counted(self.depth, 'level')} back",
            self.ignore and f"ignoring {', '.join(self.ignore)}",
        ]
        return "; ".join(clause for clause in clauses if isinstance(clause, str))


def any_failure() -> QualityPolicy:
    """What `dq why` and `dq impact` take as bad when they are given no policy: any rule that fails."""
    return QualityPolicy(max_failed=0)


def as_policy(policy: QualityPolicy | dict[str, Any] | None, keys: dict[str, Any]) -> QualityPolicy:
    """The policy with these keys laid over it."""
    if isinstance(policy, QualityPolicy):
        return QualityPolicy(**{**policy.to_dict(), **keys}) if keys else policy
    if policy is not None and not isinstance(policy, dict):
        raise PolicyError(f"a policy is a QualityPolicy, not {policy!r}; for a score, write min_score={policy!r}")
    return QualityPolicy(**{**(policy or {}), **keys})


def _explain(error: Any) -> str:
    key = str(error["loc"][0]) if error["loc"] else ""
    if key == "upstream" and error["type"] != "value_error":
        return "upstream is True, False or a QualityPolicy; inputs are named on the check, not on the gate"
    if key in ("min_score", "dimensions") and error["type"] == "less_than_equal":
        return f"{key} is {error['input']!r}, but a score is from 0 to 1: write 95% as 0.95"
    if error["type"] == "extra_forbidden":
        return f"a policy has no key {key!r}{suggestion(key, QualityPolicy.model_fields)}"
    if error["type"] == "value_error":
        return f"{key}: {error['ctx']['error']}".removeprefix(": ")
    return f"{key} is {error['input']!r}, but {error['msg'].replace('Input should', 'it should')}"
