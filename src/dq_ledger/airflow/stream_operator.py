"""The task that checks an iterator of batches."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from inspect import signature
from typing import Any

from dq_ledger.airflow.check_operator import DQCheckOperator
from dq_ledger.errors import DQError
from dq_ledger.producers.windows import Window

_OF_STORED_DATA = ("table", "data_path", "quarantine", "dead_letter")


class DQStreamOperator(DQCheckOperator):
    """Check the batches that a function yields, in bounded memory.

    Args:
        python_callable: A function that yields lists of dicts or frames. It may take keys of the task's context.
        op_kwargs: Keyword arguments for that function. Templated.
        stop_on_block: Stop reading as soon as the remaining rows can no longer unblock the run.
        window: Record a run for each so many rows (`100_000`), or for each period ("5m"). By default the whole stream
            is one run.
        memory_limit: How much memory the engine uses before it works on disk. By default "150MB".
        **kwargs: The arguments of `DQCheckOperator`, except `table`, `data_path`, `by`, `quarantine` and `dead_letter`.

    Examples:
        >>> def read_pages():
        ...     yield [{"id": 1, "amount": 20}]
        >>> check = DQStreamOperator(task_id="check", asset=orders, python_callable=read_pages, stop_on_block=True)
    """

    reads_stream = True
    template_fields: Sequence[str] = (*DQCheckOperator.template_fields, "op_kwargs")
    shallow_copy_attrs: Sequence[str] = ("python_callable", "op_kwargs")

    def __init__(
        self,
        *,
        python_callable: Callable[..., Iterable[Any]],
        op_kwargs: Mapping[str, Any] | None = None,
        stop_on_block: bool = False,
        window: int | str | timedelta | None = None,
        memory_limit: int | str | None = None,
        **kwargs: Any,
    ) -> None:
        self.python_callable = python_callable
        super().__init__(**kwargs)
        if not callable(python_callable):
            raise DQError(f"task {self.task_id}: python_callable must be a function that yields the batches")
        if given := next((name for name in _OF_STORED_DATA if kwargs.get(name) is not None), None):
            raise DQError(f"task {self.task_id}: a stream takes no {given}; leave it out, or use DQCheckOperator")
        if window is not None and self.staged:
            raise DQError(f"task {self.task_id}: window and staged cannot be combined, since each window is a run")
        self.require_rules()
        Window.of(window)
        self.op_kwargs, self.stop_on_block, self.window = op_kwargs or {}, stop_on_block, window
        self.memory_limit = memory_limit
        self.table = self.data_path = self.conn_id = None  # The asset's own are not what is read.
        # Windows are not recorded under the DAG run, so a gate must not wait for a result there.
        self.records_results = window is None

    def execute(self, context: Any) -> dict[str, Any]:
        from dq_ledger.producers.streams import StreamCheck, worse

        check, kept, summary, self._read = self.new_check(context), None, {}, None
        with check.under_way(self.begin(context, check.checked, builds=True)) as started:
            stream = StreamCheck(
                check,
                started,
                window=Window.of(self.window),
                stop_on_block=self.stop_on_block,
                memory_limit=self.memory_limit,
                **self.engine_options(ruleset=check.ruleset.name),
            )
            for judged, run_context in stream.reports(self._batches(context)):
                assert run_context
                self.log.info("Results\n%s", judged)
                report = self.record(context, check, judged, run_context)
                told = self.announce(context, report)
                if (kept := worse(kept, report)) is report:
                    summary = told
        assert kept
        return self.conclude(context, kept, summary)

    def _batches(self, context: Any) -> Iterator[Any]:
        """Lazy, so that a function which fails before its first batch is recorded like one that fails later."""
        from dq_ledger.producers.streams import require_batches

        wanted = signature(self.python_callable).parameters
        takes_all = any(each.kind is each.VAR_KEYWORD for each in wanted.values())
        keywords = {key: context[key] for key in context if takes_all or key in wanted}
        batches = self.python_callable(**{**keywords, **self.op_kwargs})
        require_batches(batches)
        yield from batches
