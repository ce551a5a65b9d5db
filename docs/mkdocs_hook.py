"""The MkDocs hook that gathers the site's pages, and generates the reference of commands and of the API.

The site has the repository's layout, so a relative link leads to the same place in both.
"""

import re
from pathlib import Path

import typer
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from typer.cli import get_docs_for_click

import dq_ledger
from dq_ledger.airflow.provider import get_provider_info
from dq_ledger.cli.app import build_app

ROOT = Path(__file__).parents[1]
# The pages, and the other files that they may link to.
PUBLISHED = ("*.md", "docs/**/*.md", "docs/*.css", "docs/images/*", "examples/dags/*.*", "src/**/lineage/*.json")
# What the manual shows is a promise, so a class shows only these of its methods and properties.
MEMBERS = {
    "Alert": "subject",
    "Decision": "to_dict",
    "Ledger": "location",
    "Profile": "column, to_dict",
    "QualityPolicy": "to_dict",
    "Report": "failed_rules, raise_on_block, split, to_dict",
    "RuleSet": "from_file, from_dict, from_column_mapping, from_table_checks, to_dict",
    "ScreenReport": "status, health_score, issues, drift, decision, summary, raise_on_block, to_dict",
}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Keep the theme's files, and put ours at their paths from the repository's root."""
    of_theme = [file for file in files if file.src_dir != config.docs_dir]
    ours = [
        File(str(path.relative_to(ROOT)), str(ROOT), config.site_dir, config.use_directory_urls)
        for pattern in PUBLISHED
        for path in ROOT.glob(pattern)
    ]
    commands = File.generated(config, "docs/commands.md", content=_commands_page())
    api = File.generated(config, "docs/api.md", content=_api_page())
    return Files([*of_theme, *ours, commands, api])


def _commands_page() -> str:
    """The help of each command, as `typer utils docs` writes it."""
    command = typer.main.get_command(build_app())
    page = get_docs_for_click(obj=command, ctx=typer.Context(command), name="dq", title="Commands")
    # In a help text, a backspace marks a paragraph whose layout must be kept.
    return re.sub(r"\x08\n(.*?)\n\n", r"```text\n\1\n```\n\n", page, flags=re.DOTALL)


def _api_page() -> str:
    """A mkdocstrings directive for each public name and each task decorator."""
    parts = ["# Python API", "Import each name from `dq_ledger`. Airflow's `task` has the two decorators at the end."]
    for name in sorted(dq_ledger.__all__, key=str.lower):
        parts.append(f"::: dq_ledger.{name}\n    options: {{members: [{MEMBERS.get(name, '')}]}}")
    for decorator in get_provider_info()["task-decorators"]:
        label = f"'@task.{decorator['name']}'"
        parts.append(f"::: {decorator['class-name']}\n    options: {{heading: {label}, toc_label: {label}}}")
    return "\n\n".join(parts)
