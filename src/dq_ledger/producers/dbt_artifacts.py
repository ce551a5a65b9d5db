"""Read what dbt leaves in target/: its graph, and how each node fared."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

import orjson

from dq_ledger.base.times import to_utc
from dq_ledger.errors import DQError

Artifact = Mapping[str, Any] | str | os.PathLike[str]

_RELATIONS = ("model", "seed", "snapshot", "source")
# `dbt compile` and `dbt docs generate` write a run_results.json too, in which all succeeded and nothing ran.
_COMMANDS = ("build", "run", "test", "seed", "snapshot", "retry")
# With these, a table gets none or only some of its rows.
_TRIALS = ("empty", "sample")
# dbt found nothing to do, so the table and what is known of it are as they were.
_UNTOUCHED = ("no-op", "reused")
_RESULTS, _FRESHNESS = "run_results.json", "sources.json"
_SOURCE = re.compile(r"""source\(\s*['"]([^'"]+)['"]\s*,\s*['"]([^'"]+)['"]""")


@dataclass
class Relation:
    """A model, seed, snapshot or source."""

    node: Mapping[str, Any]
    asset: str
    tests: list[Mapping[str, Any]] = field(default_factory=list)
    parents: set[str] = field(default_factory=set)
    refreshed: bool = False
    """dbt was told to build it from scratch this time."""

    @property
    def materialized(self) -> str:
        return str(self.node.get("config", {}).get("materialized"))

    @property
    def view(self) -> bool:
        """Whether it has no rows of its own."""
        return self.materialized in ("view", "ephemeral")

    @property
    def incremental(self) -> bool:
        """Whether a build adds to the rows that it has, unless it is `refreshed`."""
        return self.materialized in ("incremental", "snapshot")


@dataclass
class Invocation:
    """One or more dbt commands that ran in a row, as one."""

    id: str
    began: datetime
    ended: datetime
    results: dict[str, Mapping[str, Any]]
    relations: dict[str, Relation]
    """Parents before their children."""
    unattached: list[str]
    """The tests that ran, and name no relation."""
    freshness: dict[str, tuple[datetime, Mapping[str, Any]]]
    """What `dbt source freshness` found of each source, and when."""


def read_invocation(run_results: Sequence[Artifact], manifest: Artifact, asset_name: str) -> Invocation:
    """The results of these commands, in the graph of the manifest."""
    runs = [_load(each, _RESULTS, "results") for given in run_results for each in _results_in(given)]
    graph = load_manifest(manifest)
    try:
        return _invocation(sorted(runs, key=lambda run: run["metadata"]["generated_at"]), graph, asset_name)
    except (KeyError, TypeError, AttributeError, IndexError) as error:
        raise DQError(f"these are not the files as dbt writes them ({error!r:.80}); give those in target/") from None


def load_manifest(given: Artifact) -> Mapping[str, Any]:
    """dbt's manifest.json, from the file, its folder or the project's."""
    return _load(given, "manifest.json", "nodes")


def _target(folder: Path) -> Path:
    return folder / "target" if (folder / "dbt_project.yml").exists() else folder


def _results_in(given: Artifact) -> Sequence[Artifact]:
    """A folder stands for the results of its last build, and for those of its last check of freshness."""
    if isinstance(given, Mapping) or not Path(given).is_dir():
        return [given]
    files = [_target(Path(given)) / name for name in (_RESULTS, _FRESHNESS)]
    return [file for file in files if file.exists()] or [given]


def _load(given: Artifact, name: str, key: str) -> Mapping[str, Any]:
    document, place = given, f"the given {name}"
    if not isinstance(given, Mapping):
        place = str(_target(Path(given)) / name if Path(given).is_dir() else given)
        try:
            document = orjson.loads(Path(place).read_bytes())
        except OSError as error:
            raise DQError(f"{place} cannot be read: {error.strerror}; dbt writes {name} to target/") from None
        except orjson.JSONDecodeError as error:
            raise DQError(f"{place}:{error.lineno}: this is not JSON; was dbt stopped while it wrote it?") from None
    if not isinstance(document, Mapping) or key not in document:
        raise DQError(f"{place} has no {key!r}, so it is not dbt's {name}")
    return document


def _invocation(runs: list[Mapping[str, Any]], manifest: Mapping[str, Any], asset_name: str) -> Invocation:
    nodes, relations = manifest["nodes"], relations_of(manifest, asset_name)
    results: dict[str, Mapping[str, Any]] = {}
    freshness: dict[str, tuple[datetime, Mapping[str, Any]]] = {}
    builds = [run for run in runs if "/sources/" not in run["metadata"].get("dbt_schema_version", "")]
    for run in runs:
        if any(run is build for build in builds):
            _add_build(run, nodes, relations, results)
        else:
            at = to_utc(run["metadata"]["generated_at"])
            freshness |= {each["unique_id"]: (at, each) for each in run["results"] if each["unique_id"] in relations}
    attached = {test["unique_id"] for relation in relations.values() for test in relation.tests}
    first, last = (builds or runs)[0], (builds or runs)[-1]
    return Invocation(
        id=last["metadata"]["invocation_id"],
        began=to_utc(first["metadata"]["generated_at"]) - timedelta(seconds=first.get("elapsed_time", 0)),
        ended=to_utc(last["metadata"]["generated_at"]),
        results=results,
        relations=relations,
        unattached=[nodes[key]["name"] for key in results if key.startswith("test.") and key not in attached],
        freshness=freshness,
    )


def _add_build(
    run: Mapping[str, Any],
    nodes: Mapping[str, Any],
    relations: Mapping[str, Relation],
    results: dict[str, Mapping[str, Any]],
) -> None:
    """Add one command's results to those of the commands before it."""
    arguments = run.get("args", {})
    command = [arguments.get("which", "build"), *(f"--{flag}" for flag in _TRIALS if arguments.get(flag))]
    if command[0] not in _COMMANDS or command[1:]:
        problem = "which builds tables without all their rows" if command[1:] else "which checks no data"
        raise DQError(f"these results are of `dbt {' '.join(command)}`, {problem}; record those of `dbt build`")
    found = {result["unique_id"]: result for result in run["results"]}
    for key, result in list(found.items()):
        if key not in nodes and key not in relations and key.partition(".")[0] in (*_RELATIONS, "test"):
            raise DQError(f"the manifest lacks {key}; give the manifest.json that this dbt command wrote")
        tests = [test["unique_id"] for test in relations[key].tests] if key in relations else []
        if result["status"] in _UNTOUCHED:
            for idle in [key, *(test for test in tests if found.get(test, {}).get("status") == "skipped")]:
                found.pop(idle, None)
        elif key in relations:
            # A test says nothing of a table that was built again after it.
            for test in tests:
                results.pop(test, None)
            # A model's own `full_refresh` overrides the flag, and a snapshot never starts afresh.
            relation, own = relations[key], relations[key].node.get("config", {}).get("full_refresh")
            afresh = (arguments.get("full_refresh") if own is None else own) and relation.materialized != "snapshot"
            relation.refreshed |= bool(afresh) and was_built(result)
    results |= found


def was_built(result: Mapping[str, Any]) -> bool:
    """Whether the result of a model, seed or snapshot says that its table is complete."""
    return result["status"] in ("success", "warn")


def relations_of(manifest: Mapping[str, Any], asset_name: str) -> dict[str, Relation]:
    """The relations by dbt's id, parents before their children. Unit tests run on mock rows, so none is kept."""
    nodes = {**manifest["nodes"], **manifest.get("sources", {})}
    order = TopologicalSorter({key: _depends_on(node) for key, node in nodes.items()}).static_order()
    keys = [key for key in order if key in nodes and nodes[key]["resource_type"] in _RELATIONS]
    relations = {key: Relation(nodes[key], _asset(nodes[key], asset_name)) for key in keys}
    for node in nodes.values():
        if node["resource_type"] == "test":
            for key in _tested(node, relations):
                relations[key].tests.append(node)
    named: dict[str, str] = {}
    for key, relation in relations.items():
        if named.setdefault(relation.asset, key) != key:
            raise DQError(
                f"{named[relation.asset]} and {key} would both be the asset {relation.asset!r}; "
                "name assets by '{package}.{name}' (asset_name=, or --asset-name)"
            )
        for parent in (parent for parent in _depends_on(relation.node) if parent in relations):
            # An ephemeral model is no table: its children read its parents.
            ephemeral = relations[parent].materialized == "ephemeral"
            relation.parents |= relations[parent].parents if ephemeral else set()
            relation.parents |= {parent} if relations[parent].tests or not ephemeral else set()
    return relations


def _depends_on(node: Mapping[str, Any]) -> list[str]:
    return list(node.get("depends_on", {}).get("nodes", ()))


def _tested(test: Mapping[str, Any], relations: Mapping[str, Relation]) -> Iterator[str]:
    """The relation that a generic test is declared on, or each that a singular test reads."""
    source = _SOURCE.search(str((test.get("test_metadata") or {}).get("kwargs", {}).get("model")))
    for key in [test["attached_node"]] if test.get("attached_node") else _depends_on(test):
        if key in relations and (not source or key.endswith(f".{source[1]}.{source[2]}")):
            yield key


def own_meta(node: Mapping[str, Any]) -> Mapping[str, Any]:
    """A node's settings for dq-ledger, from `meta: {dq: ...}`."""
    meta = {**(node.get("meta") or {}), **(node.get("config", {}).get("meta") or {})}.get("dq")
    return meta if isinstance(meta, Mapping) else {}


def _asset(node: Mapping[str, Any], template: str) -> str:
    version = node.get("version") and f"v{node['version']}"
    parts = {
        "name": ".".join(filter(None, (node.get("source_name"), node["name"], version))),
        "package": node.get("package_name"),
        "database": node.get("database"),
        "schema": node.get("schema"),
        "table": node.get("identifier") or node.get("alias") or node["name"],
    }
    if unknown := [hole for hole in re.findall(r"\{(.*?)\}", template) if hole not in parts]:
        raise DQError(f"the asset name has the unknown part {{{unknown[0]}}}; the parts are {', '.join(parts)}")
    return str(own_meta(node).get("asset") or re.sub(r"\{(.*?)\}", lambda hole: str(parts[hole[1]]), template))
