"""What holds for every command's flags and output."""

import json

import pytest
import typer

from payonce_tools.cli.app import app
from payonce_tools.terminal import output
from tests.stack.command_line import run, run_json


def single_valued(command, words=()):
    for name, inner in getattr(command, "commands", {}).items():
        yield from single_valued(inner, (*words, name))
    for option in command.params:
        if option.param_type_name == "option" and not (option.is_flag or option.multiple):
            yield " ".join(words), option.opts


def test_no_flag_that_takes_one_value_is_taken_twice():
    flags = list(single_valued(typer.main.get_command(app)))
    assert {"batch", "submit", "keys create"} <= {command for command, _ in flags}
    for command, spellings in flags:
        printed = run(f"{command} {spellings[-1]} 1 {max(spellings, key=len)}=2", exits=2).stderr
        assert "is given more than once" in printed, (command, spellings)


def test_the_refusal_is_json_if_asked_and_a_value_may_look_like_a_flag():
    assert run_json("check --config a --config b", exits=2)["error"]["code"] == "invalid_arguments"
    assert "There is no --config" in run("check --config --config", exits=1).stderr


@pytest.mark.parametrize("column", [0, 1])
def test_one_long_cell_pads_no_other_row_in_a_pipe(capsys, column):
    rows = [["a kite", "5", "x"] for _ in range(200)]
    rows[7][column] = "long " * 4000
    output.print_table(["prompt", "seconds", "note"], rows)

    printed = capsys.readouterr().out
    assert printed.splitlines()[:2] == ["prompt  seconds  note", "a kite  5        x"]
    assert len(printed.splitlines()) == 201
    assert len(printed) < 25_000


def test_readable_json_has_no_control_character_and_loses_nothing():
    value = {"text": "é\x1b\x7f\x9b\u202e\ud800"}
    assert output.plain_json(value) == '{"text": "é\\u001b\\u007f\\u009b\\u202e\\ud800"}'
    assert json.loads(output.plain_json(value)) == value
