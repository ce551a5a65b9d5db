"""The reference of commands is generated from their help."""

from typer.main import get_command

from dq_ledger.cli.app import build_app


def helps(command, path="dq"):
    yield path, command.help
    yield from ((f"{path} {each.name}", each.help) for each in command.params)
    for name, each in getattr(command, "commands", {}).items():
        yield from helps(each, f"{path} {name}")


def test_each_command_and_option_has_help_in_whole_sentences():
    found = dict(helps(get_command(build_app())))
    assert "dq record dbt manifest" in found
    assert not [path for path, text in found.items() if not (text and text[0].isalpha() and text.strip()[-1] == ".")]


def test_the_list_of_commands_cuts_no_summary_short(dq):
    assert "..." not in dq("--help").out.partition("Commands:")[2]
