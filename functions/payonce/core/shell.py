"""Writes the commands that messages suggest, so that they can be pasted into the user's shell."""

import os
import re
import shlex
import sys

_PLAIN_IN_POWERSHELL = re.compile(r"\w[\w./:=+\\-]*", re.ASCII)
_SINGLE_QUOTE = re.compile("['\u2018-\u201b]")  # PowerShell takes the curly ones for quotes too.


def is_powershell() -> bool:
    """Whether the user's shell is taken to be PowerShell, which it is on Windows outside Git Bash."""
    return sys.platform == "win32" and "MSYSTEM" not in os.environ


def quote(argument: str) -> str:
    if not is_powershell():
        return shlex.quote(argument)
    return argument if _PLAIN_IN_POWERSHELL.fullmatch(argument) else _powershell_string(argument)


def set_variable(name: str, value: str) -> str:
    if is_powershell():
        return f"$env:{name} = {_powershell_string(value)}"
    return f"export {name}={shlex.quote(value)}"


def _powershell_string(text: str) -> str:
    return "'" + _SINGLE_QUOTE.sub(r"\g<0>\g<0>", text) + "'"
