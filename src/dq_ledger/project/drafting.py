"""Draft a project for a schema's tables, or add the new ones to a project that exists."""

import os
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import yaml

from dq_ledger.authoring.exchange.project import ImportedAsset, ProjectImport, file_stems
from dq_ledger.authoring.rule_file import comment_text, inline, keys_of
from dq_ledger.authoring.table_draft import TableDraft, draft_table
from dq_ledger.base.names import asset_name, first_few
from dq_ledger.engine.cancel import Cancellation
from dq_ledger.engine.sources.catalog import list_tables
from dq_ledger.engine.sources.opening import resolved
from dq_ledger.errors import DQError
from dq_ledger.project.file import PROJECT_FILE, Project, ProjectError
from dq_ledger.rules.rule import DQRule

_TABLES_AT_ONCE = 4
# The parts of a URL's query that say where a database is. Any other may be a secret.
_ADDRESS = {"host", "port", "sslmode", "charset", "driver", "warehouse", "role", "schema", "catalog", "http_path"}


@dataclass
class Drafted:
    """What `init_project` did. Each list has assets' names."""

    file: Path
    added: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    # They have a rule file and no entry, so somebody took them out of the project.
    removed: list[str] = field(default_factory=list)
    # Why each of these tables could not be read.
    unreadable: dict[str, str] = field(default_factory=dict)


def init_project(
    source: str | None,
    folder: Path,
    *,
    schema: str | None = None,
    patterns: Sequence[str] = (),
    dbt: ProjectImport | None = None,
    name: str = "{name}",
    conn_id: str | None = None,
    progress: Callable[[str], None] = lambda step: None,
    **options: Any,
) -> Drafted:
    """Write dq.yaml and a rule file for each table that the project lacks. No file loses anything that it holds.

    The tables are the schema's or else those of `dbt`, and match one of the `patterns` if there are any.
    """
    done = Drafted(folder / PROJECT_FILE)
    existing = Project(done.file) if done.file.exists() else None
    data = source and resolved(source, True)
    if dbt:
        tables = {asset: imported.table for asset, imported in dbt.assets.items()}
        plain = {asset: table.rpartition(".")[2].strip('"`') for asset, table in tables.items()}
    else:
        listing = list_tables(data, schema)
        plain = {_asset_name(name, schema, table): table for table in listing}
        tables = {asset: listing[table] for asset, table in plain.items()}
    chosen = [asset for asset in tables if _matches(patterns, asset, plain[asset], tables[asset])]
    if not chosen:
        matching = f" matches {', '.join(patterns)}; there are {first_few(list(tables))}" if tables else ""
        raise DQError(f"no table{matching or ' is there; check --schema, and the rights of the login'}")
    stems = dict(zip(tables, file_stems(tables if dbt else plain.values()), strict=True))
    paths = _missing(done, existing, {asset: (tables[asset], stems[asset]) for asset in chosen})
    files: dict[Path, str] = {}
    added: dict[str, dict[str, Any]] = {}
    try:
        with closing(_drafts(data, [tables[asset] for asset in paths], list(tables.values()), options)) as drafts:
            for count, (asset, path) in enumerate(paths.items(), 1):
                progress(f"Drafting {asset} ({count:,} of {len(paths):,})")
                imported, draft = dbt.assets[asset] if dbt else None, next(drafts)
                if isinstance(draft, DQError):
                    done.unreadable[asset], draft = str(draft), None
                if draft or imported:
                    keys, text = _asset(asset, tables[asset], draft, imported)
                    added[asset] = keys | ({"rules": path.relative_to(folder).as_posix()} if text else {})
                    files |= {path: text} if text and not path.exists() else {}
    finally:  # An interrupted call keeps its work, and the next goes on from there.
        if added:
            text = _with_entries(done.file, added) if existing else _new_project(source, conn_id, added)
            _write(files, done.file, text)
    done.added = list(added)
    return done


def _missing(done: Drafted, existing: Project | None, wanted: dict[str, tuple[str, str]]) -> dict[str, Path]:
    """The rule file of each asset that is to be added. `wanted` has their tables and their files' stems."""
    entries, paths = existing.entries() if existing else [], {}
    by_table, used = {entry.table: entry.name for entry in entries}, {entry.rule_file for entry in entries}
    for asset, (table, stem) in wanted.items():
        path = done.file.parent / "rules" / f"{stem}.yaml"
        while path.absolute() in used:  # Another schema has a table of this name.
            path = path.with_stem(f"{path.stem}_")
        if table in by_table:
            done.kept.append(by_table[table])
        elif existing and asset in existing:
            way_out = "give --asset-name '{schema}.{name}'"
            done.unreadable[asset] = f"the project already uses that name for a table other than {table}; {way_out}"
        elif existing and path.exists():
            done.removed.append(asset)
        else:
            paths[asset] = path
    return paths


def _drafts(
    data: Any, tables: list[str], related: list[str], options: dict[str, Any]
) -> Generator[TableDraft | DQError | None, None, None]:
    """Each table's draft or error, in their order. The time goes in waiting for the database, so a few run at once."""
    cancel = Cancellation()

    def draft(table: str) -> TableDraft | DQError | None:
        try:
            return draft_table(data, table, related=related, cancel=cancel, **options) if data else None
        except DQError as error:
            return error

    with ThreadPoolExecutor(_TABLES_AT_ONCE) as pool:
        try:
            yield from pool.map(draft, tables)
        finally:
            cancel.cancel()


def _asset_name(template: str, schema: str | None, table: str) -> str:
    if "{name}" not in template or ("{schema}" in template and not schema):
        raise DQError("an asset's name needs {name}, and may have {schema} if --schema is given, like {schema}.{name}")
    return asset_name(template.replace("{schema}", schema or "").replace("{name}", table))


def _matches(patterns: Sequence[str], *names: str) -> bool:
    wanted = [each.strip().lower() for pattern in patterns for each in pattern.split(",")]
    return not wanted or any(fnmatchcase(name.lower(), pattern) for name in names for pattern in wanted)


def _asset(
    name: str, table: str, draft: TableDraft | None, imported: ImportedAsset | None
) -> tuple[dict[str, Any], str]:
    """An asset's keys, and the text of its rule file if it has any rules."""
    theirs = imported.found.rules if imported else []
    rules, by = [keys_of(rule) for rule in theirs], draft and draft.by
    # dbt's tests are of the whole table, so it is only checked by days if that changes no verdict.
    if not all(rule.holds_for_every_row or rule.check == "unique" for rule in theirs):
        by = None
    rules = [rule | {"scope": "table"} if by and rule["check"] == "unique" else rule for rule in rules]
    tested = {(rule.check, rule.column) for rule in theirs} | {rule.name for rule in theirs}
    for keys in draft.rules if draft else ():
        if tested.isdisjoint([(keys["check"], keys.get("column")), DQRule(**keys).name]):
            rules.append({key: value for key, value in keys.items() if by or key not in ("by", "scope")})
    entry = {"table": table, "by": by, "every": draft and draft.every, "upstream": imported and imported.upstream}
    header = comment_text(imported.found.listing()) if imported else ""
    header += f"name: {inline(name)}\n" + "allow_empty: true\n" * bool(
        theirs and imported and imported.found.allow_empty
    )
    text = f"{header}rules:\n" + "".join(f"  - {inline(rule)}\n" for rule in rules)
    return {key: value for key, value in entry.items() if value}, text if rules else ""


def _lines(entries: dict[str, dict[str, Any]], margin: str, ending: str = "") -> str:
    return "".join(f"{margin}{inline(name)}: {inline(keys)}{ending}\n" for name, keys in entries.items())


def _new_project(source: str | None, conn_id: str | None, entries: dict[str, dict[str, Any]]) -> str:
    if conn_id or (source or "").startswith("conn:"):
        where = f"conn_id: {inline(conn_id or str(source).removeprefix('conn:'))}"
    elif source:
        where = f"source: {inline(_without_password(source))}  # Or conn_id, for a connection of Airflow's."
    else:
        where = "# conn_id: warehouse"
    return f"{where}\n# defaults: {{owner: data-platform}}\nassets:\n{_lines(entries, '  ')}"


def _without_password(source: str) -> str:
    from sqlalchemy import make_url

    url = make_url(source)
    if url.get_backend_name() in ("sqlite", "duckdb") and url.database:
        url = url.set(database=str(Path(url.database).absolute()))
    address = {key: value for key, value in url.query.items() if key.lower() in _ADDRESS}
    return url.set(query=address)._replace(password=None).render_as_string()


def _with_entries(file: Path, entries: dict[str, dict[str, Any]]) -> str:
    """The file's text with more assets, and each of its own characters as it is."""
    try:
        original = file.read_bytes().decode()
    except UnicodeDecodeError:
        raise ProjectError(f"{file} is not UTF-8 text; save it as UTF-8") from None
    text = original.replace("\r\n", "\n").removesuffix("\n") + "\n"
    document: Any = yaml.compose(text, yaml.SafeLoader)
    assets = next(value for key, value in document.value if key.value == "assets")
    if assets.flow_style:
        at = text.index("{", assets.start_mark.index) + 1
        new = "\n" + _lines(entries, "  ", ",") + "  "
    else:
        at = text.rfind("\n", 0, assets.end_mark.index) + 1
        new = _lines(entries, " " * assets.value[0][0].start_mark.column)
    text = text[:at] + new + text[at:]
    return text.replace("\n", "\r\n") if "\r\n" in original else text


def _write(rule_files: dict[Path, str], file: Path, text: str) -> None:
    draft = file.resolve().with_name(f".{os.getpid()}.draft")
    try:
        draft.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(text.encode())
        Project(draft)
        for path, rules in rule_files.items():
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(rules.encode())
        # In one step, since Airflow may be reading it.
        draft.replace(file.resolve())
    except OSError as error:
        raise ProjectError(f"{error.filename} cannot be written: {error.strerror}") from None
    finally:
        if os.path.lexists(draft):
            draft.unlink()
