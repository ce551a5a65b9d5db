"""The tasks that profile a table, and that draft rules for it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dq_ledger.airflow.assets import quality_settings
from dq_ledger.airflow.source_task import SourceTask, as_ruleset_field, as_template

if TYPE_CHECKING:
    from dq_ledger.rules.ruleset import RuleSetLike


class _ProfilingTask(SourceTask):
    template_fields: Sequence[str] = (*SourceTask.template_fields, "by", "related", "references")
    ui_color = "#e4ecfa"

    def __init__(
        self,
        *,
        by: str | None = None,
        related: Sequence[str] = (),
        references: Mapping[str, str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.by, self.related, self.references = by, related, references
        self.require_source()

    def profile_options(self) -> dict[str, Any]:
        scope = {"table": self.table, "where": self.partition_clause, "by": self.by}
        return scope | {"related": self.related, "references": self.references} | self.engine_options()


class DQProfileOperator(_ProfilingTask):
    """Profile a table or files, record the profile, and log what has changed since the last one.

    The task returns `asset`, `position`, `rows` and `moved`. It emits no asset event, and logs no text from cells.

    Args:
        asset: The asset or its name. An asset from `asset_quality` supplies the table or files.
        conn_id: The Airflow connection of the database or, with `data_path`, of the bucket. Templated.
        table: The table's name. Templated.
        database: The database, if it is not the connection's own. Templated. The hooks of BigQuery, ODBC, Redshift,
            SQLite and Trino ignore it, so there it is refused: give the table's full name.
        hook_params: Further arguments of the connection's hook. Templated.
        data_path: A path, glob or URL of files, in place of a table. Templated.
        reader: How to read files, such as `{"delimiter": ";"}`. By default this is detected. Templated.
        partition_clause: SQL that picks the rows, such as "day = '{{ ds }}'". Templated. By default all rows.
        query_timeout: The time limit of each query, such as "10m". By default one hour.
        by: The column that tells one load from another, such as its day. Templated.
        related: Other tables or files. Columns that refer to their keys are found, and their orphans are counted.
            Templated.
        references: References that cannot be guessed, as `{"COLUMN": "TABLE:COLUMN"}`. Templated.
        **kwargs: The arguments of any Airflow operator, such as `task_id` and `retries`.

    Examples:
        >>> measure = DQProfileOperator(task_id="profile", asset=orders, related=["customers"])
    """

    def execute(self, context: Any) -> dict[str, Any]:
        from dataclasses import asdict

        from dq_ledger.airflow.task_context import begin_in_task
        from dq_ledger.authoring.profile_diff import describe_changes, profile_changes
        from dq_ledger.authoring.profile_text import describe
        from dq_ledger.authoring.profiling import profile
        from dq_ledger.ledger.profiles import newest_profile, record_profile

        run_context = begin_in_task(context, self.recorded_as, pin=False)
        measured = profile(self.source(), **self.profile_options())
        measured = measured.model_copy(update={"notes": tuple(map(run_context.scrub, measured.notes))})
        # Logs and XCom outlive the data, and more people read them, so they too get no cells.
        found = measured.without_text()
        self.log.info("Profile\n%s", describe(found))
        before = newest_profile(run_context.ledger, run_context.asset)
        moved = profile_changes(before.profile, found) if before else []
        if before:
            self.log.info("Since %s\n%s", before.recorded_at.date(), describe_changes(moved))
        where = self.partition_clause and run_context.scrub(self.partition_clause)
        fields = {"table": self.table, "where": where, **run_context.run._asdict()}
        event = record_profile(run_context.ledger, run_context.asset, measured, **fields)
        return {"asset": event.asset, "position": event.position, "rows": found.rows, "moved": [*map(asdict, moved)]}


class DQLearnOperator(_ProfilingTask):
    """Draft rules for a table or files, and write them to a file for a person to review.

    The task returns `draft_path`, `added`, `changed`, `missing`, `left_out` and `orphans`.

    Args:
        draft_path: The path or URL of the draft. Templated. If it exists, it only gains new rules and proposed changes.
        draft_conn_id: The Airflow connection with the credentials for `draft_path`.
        ruleset: The rules that a new draft starts from. Templated. By default those of the asset.
        limit: The most rules to draft.
        **kwargs: The arguments of `DQProfileOperator`, which say what to read.

    Examples:
        >>> learn = DQLearnOperator(task_id="learn", asset=orders, draft_path="s3://bucket/drafts/orders-{{ ds }}.yaml")
    """

    template_fields: Sequence[str] = (*_ProfilingTask.template_fields, "draft_path", "ruleset")

    def __init__(
        self,
        *,
        draft_path: str | Path,
        draft_conn_id: str | None = None,
        ruleset: "RuleSetLike | None" = None,
        limit: int = 30,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        ruleset = quality_settings(self.asset).get("ruleset") if ruleset is None else ruleset
        self.ruleset = as_ruleset_field(ruleset)
        self.draft_path, self.draft_conn_id, self.limit = as_template(draft_path), draft_conn_id, limit

    def execute(self, context: Any) -> dict[str, Any]:
        from dq_ledger.airflow.hooks import file_options
        from dq_ledger.authoring.rule_file import drafted_at
        from dq_ledger.authoring.suggesting import suggest
        from dq_ledger.base.redact import without_secrets

        folder = Path(self.dag.fileloc).parent
        start = folder / self.ruleset if isinstance(self.ruleset, str) else self.ruleset
        options = file_options(self.draft_path, self.draft_conn_id).get("storage_options") or {}
        with drafted_at(self.draft_path, options, start) as path:
            found = suggest(
                self.source(),
                path,
                name=self.recorded_as,
                limit=self.limit,
                render=lambda text: str(self.render_template(text, context)),
                **self.profile_options(),
            )
        # A proposed list of values is text from cells, which belongs in the file alone.
        told = found.to_dict() | {"changed": list(found.changed), "draft_path": without_secrets(self.draft_path)}
        self.log.info("Drafted %s", told)
        return told
