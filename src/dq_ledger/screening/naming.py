"""The asset that a screened source is recorded as."""

from dq_ledger.base.names import asset_name
from dq_ledger.errors import DQError

_PREFIX = "source/"


def source_asset(source: object) -> str:
    """`source/NAME`, given the name or that."""
    if not isinstance(source, str) or not source.removeprefix(_PREFIX).strip():
        raise DQError("a screen needs the name of its source, such as source='orders'")
    return asset_name(_PREFIX + source.removeprefix(_PREFIX))
