"""The errors that users see. Each message says what happened, where, and what to do."""

from typing import Any


class DQError(Exception):
    """The base of every error that dq-ledger raises on purpose.

    >>> try:
    ...     report = run_checks("orders.yaml", "orders.parquet")
    ... except DQError as error:
    ...     print(error)
    """


class RuleError(DQError, ValueError):
    """A rule or a rule file is wrong."""


class SourceError(DQError):
    """The data to check cannot be reached or read."""


class PolicyError(DQError, ValueError):
    """A gate's policy is wrong."""


class LedgerError(DQError):
    """The ledger cannot be read or written."""


class LedgerDamageError(LedgerError):
    """An object of the ledger is missing, or is not as it was written."""


class DataQualityError(DQError):
    """The data was blocked. `report` says why.

    >>> try:
    ...     run_checks("orders.yaml", "orders.parquet").raise_on_block()
    ... except DataQualityError as error:
    ...     print(error.report.failed_rules)
    """

    def __init__(self, message: str, report: Any = None) -> None:
        super().__init__(message)
        self.report = report


class GateClosedError(DQError):
    """A gate is closed, and its task was told to fail."""


class NoSuchFileError(SourceError):
    """A path names no file."""
