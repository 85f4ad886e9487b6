"""The commands that messages suggest on Windows, pasted into PowerShell 7, which also runs on Linux."""

import json
import os
import re
import sys
from types import SimpleNamespace

import pytest

from payonce.core import shell
from payonce_tools.commands import dev_session
from tests.infra.commands import PAYONCE
from tests.platforms.programs import installed
from tests.programs import ROOT, run
from tests.stack.driver import SUME

AWKWARD = [
    *(
        "plain-1.csv",
        "C:\\Users\\me\\shots.csv",
        "prompt=Scene description",
        "Zoë's 動画",
        "it\u2019s",
        "007",
        "1kb",
    ),
    *(
        "@input.json",
        "{key}",
        "$HOME",
        "a,b",
        "a;b",
        "a&b",
        "(1)",
        "#1",
        "a`n",
        'say "hi"',
        "-a.b",
        "50%",
        "~",
    ),
]


@pytest.fixture
def paste(monkeypatch, tmp_path):
    monkeypatch.setattr(shell, "sys", SimpleNamespace(platform="win32"))
    environment = {
        "PATH": f"{PAYONCE.parent}{os.pathsep}{os.defpath}",
        "HOME": str(tmp_path),
        "LANG": "C.UTF-8",
        "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1",
        "POWERSHELL_TELEMETRY_OPTOUT": "1",
        "POWERSHELL_UPDATECHECK": "Off",
    }

    def paste(*lines):
        (tmp_path / "pasted.ps1").write_text("\n".join([*lines, "exit $LASTEXITCODE"]), encoding="utf-8")
        command = (installed("programs/bin/pwsh"), "-NoProfile", "-NonInteractive", "pasted.ps1")
        return run(*command, cwd=tmp_path, env=environment).stdout

    return paste


def test_quoted_arguments_and_variables_arrive_unchanged(paste):
    program = "import json, os, sys; print(json.dumps([sys.argv[1:], os.environ['VALUE']]))"
    command = " ".join(map(shell.quote, [sys.executable, "-c", program, *AWKWARD]))
    printed = paste(shell.set_variable("VALUE", " ".join(AWKWARD)), f"& {command}")
    assert json.loads(printed) == [AWKWARD, " ".join(AWKWARD)]


def test_the_example_of_dev_works_even_with_windows_powershells_way_of_passing_quotes(paste, deploy):
    stack = deploy(SUME)
    paste(
        "$PSNativeCommandArgumentPassing = 'Legacy'",
        shell.set_variable("PAYONCE_URL", stack.api_url),
        shell.set_variable("PAYONCE_API_KEY", stack.api_key),
        dev_session._EXAMPLE,
    )
    assert [charge.body["prompt"] for charge in stack.ledger] == ["A cat"]


def test_the_aws_guides_way_to_set_the_two_variables_works(paste, tmp_path):
    (line,) = re.findall(r"`(payonce [^`]+\| Invoke-Expression)`", (ROOT / "docs/guides/aws.md").read_text())
    (tmp_path / "printed").write_text(f"{shell.set_variable('A', 'one')}\n{shell.set_variable('B', 'two')}\n")
    printed = paste("function payonce { /bin/cat printed }", line, '"$env:A $env:B"')
    assert printed.split() == ["one", "two"]


def test_no_message_is_written_for_a_posix_shell_alone():
    posix_only = re.compile(r"shlex\.(quote|join)|\bexport [A-Z{]")
    sources = (path for folder in ("functions", "tools", "clients") for path in (ROOT / folder).rglob("*.py"))
    found = {path.name for path in sources if posix_only.search(path.read_text(encoding="utf-8"))}
    assert found == {"shell.py"}
