import pytest
from typer.core import TyperOption
from typer.main import get_command

from edge.core.errors import UserError
from forewarn.cli import app
from forewarn.commands.options import parse_names


def commands(group):
    for command in group.commands.values():
        yield from commands(command) if hasattr(command, "commands") else [command]


@pytest.mark.parametrize("command", list(commands(get_command(app))), ids=lambda c: c.name)
def test_no_flag_drops_its_first_value(command):
    flags = [p for p in command.params if isinstance(p, TyperOption) and not p.is_flag]
    for flag in flags:
        twice = [flag.opts[0], "1", f"{flag.opts[0]}=2"]
        if flag.multiple:
            context = command.make_context(command.name, twice, resilient_parsing=True)
            assert list(map(str, context.params[flag.name])) == ["1", "2"]
        else:
            assert flag.metavar not in ("A,B", "N,M"), f"{flag.opts[0]} is a list, and must join"
            with pytest.raises(UserError, match=f"{flag.opts[0]} is given more than once"):
                command.make_context(command.name, twice)


def test_the_same_value_twice_is_no_mistake_and_a_value_is_no_flag():
    event = get_command(app).commands["event"]
    given = event.make_context("event", ["--by", "a", "--note", "--by", "--by", "a"]).params
    assert (given["by"], given["note"]) == ("a", "--by")


def test_lists_of_names_are_joined():
    assert parse_names(["a, b", "c,a"]) == ("a", "b", "c")
