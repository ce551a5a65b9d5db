"""dq-ledger as a contender. As with the peers, imports are off the clock."""

from importlib import import_module

from benchmarks import in_airflow
from benchmarks.checks.rulesets import RULES
from benchmarks.timing import Taken

ENGINE = ("dq_ledger.producers.running", "dq_ledger.engine.sources.local")
FOR_POSTGRES = ("psycopg", "sqlalchemy.dialects.postgresql", "sqlglot.dialects.postgres")
FOR_FILES = ("dq_ledger.engine.files.reading", "fsspec.implementations.local", "sqlglot.dialects.duckdb")


def _import_engine(database):
    for module in ENGINE + (FOR_POSTGRES if database else FOR_FILES):
        import_module(module)


def _observed(results):
    assert not (errors := [result.message for result in results if result.status == "error"]), errors
    return {result.rule: result.observed for result in results}


def python(table, url=None, path=None, rows=None, reader=None, storage=None, lazy=False, **_):
    """`run_checks`. Reading the rules is on the clock, except for dicts, where one ruleset serves many batches.

    With `lazy`, so is all that the first check imports.
    """
    from dq_ledger import RuleSet, run_checks

    if not lazy:
        _import_engine(url)
    if storage:
        import_module("s3fs")
    rules = {"name": table, "rules": RULES[table]}
    rules = RuleSet(**rules) if rows else rules
    options = {"table": url and table, "reader": reader, "storage_options": storage}
    return lambda: _observed(run_checks(rules, url or path or rows, **options).results)


def operator(table, **_):
    """`DQCheckOperator.execute`, with a PostgresHook, and with the append to a local ledger."""
    run_task = in_airflow.load_task(rules=RULES[table], conn_id="warehouse", table=table, **in_airflow.CHECK)
    _import_engine(database=True)
    import_module("airflow.providers.postgres.hooks.postgres")

    def run():
        run.taken = Taken(*run_task())
        return _observed(in_airflow.last_recorded().results)

    return run
