"""Runs `payonce batch` in this process, against a running deployment."""

import csv
import json
from pathlib import Path

from typer.testing import CliRunner

from payonce_tools.cli.app import app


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
