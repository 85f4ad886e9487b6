"""A project that release 01d4e96 wrote on one machine, unpacked so that today's commands can run in it."""

import json
import re
import subprocess
from pathlib import Path

from tests.homes.project import Project

ARCHIVE = Path(__file__).with_name("project-01d4e96.tar.xz")
PROVIDERS = ("sume", "luma")
# These are the commands that the release ran, each with its exit code. `clips` has one failed row.
COMMANDS = {
    "stills": ("batch stills.csv --preset image --takes 2 --yes --download stills --json", 0),
    "clips": ("batch clips.csv --preset animate --yes --download out --json", 3),
    "shots": ("batch shots.csv --preset shot --yes --download out --name {scene}_t{take} --json", 0),
    "auto_key": ("submit --preset image -p prompt=owl --auto-key --download singles --json", 0),
    "own_key": (
        "submit --preset animate -p prompt=wave -p image=a.jpg --key mine --download singles --json",
        0,
    ),
    "fallback": ("submit --preset thumb -p prompt=heron --auto-key --download singles --json", 0),
}
DOWNLOAD_FOLDERS = ("stills", "out", "singles")


class ReleasedProject(Project):
    """Its providers are new simulators, so every charge in their ledgers was made after the upgrade."""

    def __init__(self, path):
        super().__init__(path / "empty", *PROVIDERS, seconds=0, forked=True)
        self.path = path / "project"
        self.data = self.path / ".payonce"
        self.path.mkdir()
        subprocess.run(["tar", "-xf", ARCHIVE], cwd=self.path, check=True)
        config = self.path / "payonce.toml"
        for name, simulator in self.simulators.items():
            address = rf'(?<=\[providers\.{name}\]\nbase_url = ")[^"]+'
            config.write_text(re.sub(address, simulator.base_url, config.read_text()))
        # This is what the release printed: `printed["jobs"]` from `list`, and the rest under the names in
        # COMMANDS.
        self.printed = json.loads((self.path / "printed.json").read_text())

    def again(self, name, *codes, flags=""):
        """Runs one of the release's commands. Unless codes are given, it must exit as it did then."""
        line, code = COMMANDS[name]
        return self.run(f"{line} {flags}", *(codes or (code,)))

    def downloads(self):
        """Returns each downloaded file with its inode and time, which a move or a new fetch would change."""
        files = (file for folder in DOWNLOAD_FOLDERS for file in (self.path / folder).rglob("[!.]*"))
        return {
            file.relative_to(self.path).as_posix(): (status.st_ino, status.st_mtime_ns, file.read_bytes())
            for file in files
            if file.is_file()
            for status in [file.stat()]
        }
