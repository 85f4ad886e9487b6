"""Runs payonce's commands in the test's process, usually against a `Driver`."""

import csv
import json
import os
import shlex
import sys
from pathlib import Path

from typer.testing import CliRunner

from payonce_tools.cli.app import app

PAYONCE = [sys.executable, "-m", "payonce_tools.cli"]


def run(line, stack=None, *, exits=0, **options):
    env = {"PAYONCE_URL": stack and stack.api_url, "PAYONCE_API_KEY": stack and stack.api_key}
    result = CliRunner().invoke(app, shlex.split(line), env=env, catch_exceptions=False, **options)
    assert result.exit_code == exits, result.output
    return result


def run_json(line, stack=None, **options):
    return json.loads(run(f"{line} --json", stack, **options).stdout)


def environment(stack=None, **more):
    """Returns the variables for a command in a process of its own, with none of this machine's keys."""
    kept = {name: value for name, value in os.environ.items() if not name.endswith("_API_KEY")}
    return kept | ({"PAYONCE_URL": stack.api_url, "PAYONCE_API_KEY": stack.api_key} if stack else {}) | more


def connected(stack, monkeypatch, tmp_path):
    monkeypatch.setenv("PAYONCE_URL", stack.api_url)
    monkeypatch.setenv("PAYONCE_API_KEY", stack.api_key)
    monkeypatch.chdir(tmp_path)
    return stack


def batch(sheet, line, name="shots.csv", exits=0):
    if sheet is not None:
        Path(name).write_bytes(sheet.encode() if isinstance(sheet, str) else sheet)
    result = CliRunner().invoke(app, ["batch", name, *line.split()], catch_exceptions=False)
    assert result.exit_code == exits, result.output
    return result


def rows(sheet, line, **options):
    return json.loads(batch(sheet, f"{line} --json", **options).stdout)["rows"]


def said(result):
    return " ".join(result.output.split())


def table(name="shots.results.csv", delimiter=","):
    with open(name, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, delimiter=delimiter))
