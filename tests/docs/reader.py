"""Follows a guide as its reader would, in a home folder with a clone at ~/payonce.

A block with `title="FILE"` is saved, and one with `append="FILE"` is added to that file. The commands of a
`console` block run in a shell, and must print the lines shown, in order, where "…" stands for anything.
`exit=N` is the exit code of the block's last command, and `charges=N` is the total in the providers' ledgers
after it. The one departure is that each provider is pointed at a simulator.
"""

import os
import re
import signal
import subprocess
import sys
import tomllib
from functools import partial
from pathlib import Path

from payonce.config.load import parse_config
from payonce.net.guard import is_loopback
from payonce_tools.dev.list_prices import list_price
from payonce_tools.simulator import simulator_for
from tests.docs import pages
from tests.harness import Harness, eventually
from tests.programs import ROOT, free_port

_KEPT = ("LANG", "TMPDIR", "PAYONCE_SAVER", "AWS_")  # conftest.py has made the AWS variables dummies.
_STAYS_RUNNING = re.compile(r"(payonce serve|uvicorn) ?")
_SETS_A_KEY = re.compile(r"export (([A-Z]+)\w*)=…")
# Times and dates differ from run to run.
_VARIES = re.compile(r"\b\d+(\.\d+)? s\b|\d{4}-\d\d(-\d\d([ T][\d:]+)?)?")


class Reader(Harness):
    def __init__(self, home):
        self.home = self.folder = home
        (home / "payonce").symlink_to(ROOT)
        self.simulators, self._servers = {}, []
        self._ports = {usual: str(free_port()) for usual in ("8787", "8000")}
        self._environment = {name: value for name, value in os.environ.items() if name.startswith(_KEPT)}
        self._environment |= {"HOME": str(home), "PATH": f"{Path(sys.executable).parent}:{os.defpath}"}

    def follow(self, page):
        for block in pages.blocks(page):
            if name := block.settings.get("title") or block.settings.get("append"):
                with (self.folder / name).open("w" if "title" in block.settings else "a") as file:
                    file.write("\n" * ("append" in block.settings) + self._onfree_ports(block.text))
            elif block.language == "console":
                *earlier, last = pages.session(block)
                for command, printed in earlier:
                    self._run(command, printed, 0)
                self._run(*last, int(block.settings.get("exit", 0)))
            if "charges" in block.settings:
                assert len(self.ledger) == int(block.settings["charges"]), block.text

    def export(self, variables, **more):
        self._environment |= variables | more

    def stop_servers(self):
        while self._servers:
            os.killpg((server := self._servers.pop()).pid, signal.SIGKILL)
            server.wait()

    def close(self):
        self.stop_servers()
        for simulator in self.simulators.values():
            simulator.stop()

    def _run(self, command, printed, exit_code):
        self._point_at_simulators()
        if key := _SETS_A_KEY.fullmatch(command):
            self._environment[key[1]] = self.simulators[key[2].lower()].api_key
            return
        log, state = self.home / f".log-{len(self._servers)}", self.home / ".shell"
        line = self._onfree_ports(command.replace("payonce serve", "payonce serve --port 8787"))
        with log.open("wb") as output:
            shell = subprocess.Popen(
                ["bash", "-c", f"{line}\nstatus=$?; env -0 > {state}; exit $status"],
                cwd=self.folder,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        if _STAYS_RUNNING.match(command):
            self._servers.append(shell)
            eventually(lambda: shell.poll() is not None or not self._missing(printed, log))
        else:
            assert shell.wait(timeout=200) == exit_code, f"$ {command}\n{log.read_text()}"
            self._environment = dict(pair.split("=", 1) for pair in state.read_text().split("\0")[:-1])
            self.folder = Path(self._environment["PWD"])
        assert not self._missing(printed, log), f"$ {command}\n{log.read_text()}"

    def _missing(self, printed, log):
        """Returns the first of the manual's lines that the command did not print in its turn."""
        lines = map(_plain, log.read_text().replace(str(self.home), "/home/you").splitlines())
        for expected in printed:
            pattern = ".*".join(map(re.escape, _plain(self._onfree_ports(expected)).split("…")))
            if pattern != ".*" and not any(re.fullmatch(pattern, line) for line in lines):
                return expected
        return None

    def _onfree_ports(self, text):
        return re.sub(r"\b(8787|8000)\b", lambda usual: self._ports[usual[0]], text)

    def _point_at_simulators(self):
        if not (path := self.folder / "payonce.toml").exists():
            return
        config = parse_config(tomllib.loads(text := path.read_text()))
        for name, provider in config.providers.items():
            if not is_loopback(real := provider.description.base_url):
                if name not in self.simulators:
                    simulator = simulator_for(name, provider.description, duration_seconds=1, one_origin=True)
                    self.simulators[name], simulator.hint = simulator.start(), 1
                header = f"[providers.{name}]\n"
                text = text.replace(f'base_url = "{real}"\n', "") + f"\n{header}" * (header not in text)
                text = text.replace(header, f'{header}base_url = "{self.simulators[name].base_url}"\n')
        path.write_text(text)
        config = parse_config(tomllib.loads(text))
        for name in self.simulators.keys() & config.providers.keys():
            self.simulators[name].price_of = partial(list_price, config, name)


def _plain(line):
    return _VARIES.sub("?", " ".join(line.split()))
