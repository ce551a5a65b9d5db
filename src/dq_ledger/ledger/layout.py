"""Where each object lies in the ledger."""

import re
from collections.abc import Iterable
from hashlib import sha256

import orjson

# Under a listing's page size (1,000), so that one request lists a block.
BLOCK_SIZE = 500

PROBE = "create_if_absent_probe"
RUN_STARTS = "run_starts"
FAULTS = "faults"
# What lies at the top of a ledger besides its streams.
NOT_STREAMS = (PROBE, RUN_STARTS, FAULTS, "segments", "probes")

_BLOCK = re.compile(r"block=([0-9]{7})")
_OBJECT = re.compile(r"([0-9]{10})\.jsonl")


def digest(*parts: str | float | None) -> str:
    """A short name for a tuple of values."""
    return sha256(orjson.dumps(parts)).hexdigest()[:20]


def asset_key(asset: str) -> str:
    """A folder name for the asset that is short, and distinct even where file names ignore case."""
    slug = "-".join(re.findall(r"[a-z0-9]+", asset.lower()))[:48].rstrip("-")
    return f"{slug or 'asset'}-{sha256(asset.encode(errors='replace')).hexdigest()[:16]}"


def chain_folder(stream: str, key: str) -> str:
    # Not `asset=`: a Hive key replaces the field of the same name.
    return f"{stream}/asset_key={key}"


def block_folder(folder: str, block: int) -> str:
    return f"{folder}/block={block:07d}"


def object_path(folder: str, position: int) -> str:
    return f"{block_folder(folder, position // BLOCK_SIZE)}/{position:010d}.jsonl"


def run_start_path(key: str, run_digest: str) -> str:
    return f"{chain_folder(RUN_STARTS, key)}/{run_digest}"


def successor_path(key: str, object_hash: str) -> str:
    return f"{chain_folder(RUN_STARTS, key)}/after-{object_hash[:20]}"


def asset_keys(names: Iterable[str]) -> list[str]:
    """The asset keys in the listing of a stream's folder."""
    return sorted(name.removeprefix("asset_key=") for name in names if name.startswith("asset_key="))


def blocks(names: Iterable[str]) -> list[int]:
    """The block numbers in the listing of a chain's folder, ascending."""
    return sorted(int(match[1]) for match in map(_BLOCK.fullmatch, names) if match)


def positions(names: Iterable[str]) -> list[int]:
    """The positions in the listing of a block, ascending."""
    return sorted(int(match[1]) for match in map(_OBJECT.fullmatch, names) if match)
