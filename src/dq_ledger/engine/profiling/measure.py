"""Profile a table."""

from collections.abc import Mapping, Sequence

from dq_ledger.base.redact import without_secrets
from dq_ledger.engine.profiling import relations
from dq_ledger.engine.profiling.columns import profile_columns, with_shapes
from dq_ledger.engine.profiling.loads import loads
from dq_ledger.engine.profiling.references import references
from dq_ledger.engine.profiling.survey import Survey
from dq_ledger.engine.sources.opening import Opened
from dq_ledger.ledger.profiles import Profile, UnconfirmedProfile


def measure(
    data: Opened,
    related: Sequence[str],
    links: Mapping[str, tuple[str, str]],
    by: str | None,
    *,
    guess_loads: bool = True,
) -> Profile:
    """The profile of some rows. `links` gives columns the table and column that they refer to."""
    survey = Survey(data, data.rows)
    rows, columns, samples = profile_columns(survey)
    unconfirmed = not (by or links) and any(column.unconfirmed for column in data.rows.table.columns)
    kind = UnconfirmedProfile if unconfirmed else Profile
    if not rows:
        return kind(rows=0, columns=tuple(columns), table_version=data.source.version)
    shaped, keys, record_types, null_together, orders, *of_loads = survey.together(
        with_shapes(survey, columns, rows, samples),
        relations.candidate_keys(survey, columns, rows),
        relations.record_types(survey, columns, rows),
        relations.null_together(survey, columns, rows),
        relations.orders(survey, columns),
        *([loads(survey, columns, rows, by)] if by or guess_loads else []),
    )
    return kind(
        rows=rows,
        columns=tuple(shaped),
        loads=next(iter(of_loads), None),
        references=tuple(references(survey, columns, rows, related, links)),
        keys=tuple(keys),
        record_types=tuple(record_types),
        null_together=tuple(null_together),
        orders=tuple(orders),
        notes=tuple(map(without_secrets, survey.notes)),
        table_version=data.source.version,
    )
