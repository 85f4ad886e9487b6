"""The one zip that every function runs, built without Docker from wheels for Lambda's platform."""

import hashlib
import importlib.util
import re
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import jsii
from aws_cdk import Annotations, AssetHashType, BundlingOptions, DockerImage, ILocalBundling
from aws_cdk import aws_lambda as lambda_
from constructs import Construct
from uv import find_uv_bin

from payonce.config.load import read_toml
from payonce.core.errors import ConfigError
from payonce_wire import media_types


class BuildTarget(NamedTuple):
    python: str
    platform: str | None  # None means this machine's platform.


TARGET = BuildTarget("3.13", "aarch64-manylinux_2_34")
CONFIG_FILE = "payonce.toml"
REQUIREMENTS = Path(__file__).with_name("lambda-requirements.txt")
# botocore describes over 400 services, which would be most of the zip.
AWS_SERVICES = ("dynamodb", "events", "s3", "secretsmanager", "sqs", "stepfunctions")

_PACKAGES = ("payonce", "payonce_browser", "payonce_wire")
_PROXY_SETTING = re.compile(r"""(proxy["']?\s*=\s*)("(?:[^"\\\n]|\\.)*"|'[^'\n]*')""")


class BundlingError(Exception):
    pass


def code(scope: Construct, config: Path) -> lambda_.Code:
    """Returns the bundle, named by a hash of its inputs so that the CDK builds it only when they change."""
    bundle = Bundle(config, TARGET)
    if bundle.compiler is None:
        Annotations.of(scope).add_warning_v2(
            "payonce:notPrecompiled",
            f"There is no Python {TARGET.python} here to precompile the functions with, so their cold "
            f"starts will be slower. `uv python install {TARGET.python}` adds one.",
        )
    return lambda_.Code.from_asset(
        str(REQUIREMENTS.parent),
        asset_hash=bundle.fingerprint(),
        asset_hash_type=AssetHashType.CUSTOM,
        # The CDK asks for an image, but never uses it once local bundling has succeeded.
        bundling=BundlingOptions(image=DockerImage.from_registry("unused"), local=bundle),
    )


@jsii.implements(ILocalBundling)
class Bundle:
    def __init__(self, config: Path, target: BuildTarget) -> None:
        self._target = target
        self._files = dict(_own_files()) | {CONFIG_FILE: _without_proxy_login(config)}
        self.compiler = _find_python(target.python)

    def fingerprint(self) -> str:
        recipe = {
            "target": repr((self._target, self.compiler is not None)).encode(),
            "requirements": REQUIREMENTS.read_bytes(),
            "builder": Path(__file__).read_bytes(),
        }
        parts = sorted((name, hashlib.sha256(it).hexdigest()) for name, it in (self._files | recipe).items())
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def try_bundle(self, output_dir: str, *_: object, **__: object) -> bool:
        folder = Path(output_dir)
        self._install(folder)
        _trim(folder)
        for name, content in self._files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        if self.compiler:
            # Lambda cannot cache bytecode itself. The zip keeps no file times, so the source goes unchecked.
            options = ["-q", "--invalidation-mode", "unchecked-hash", "-s", output_dir, "-p", "/var/task"]
            _run("precompile the functions", self.compiler, "-I", "-m", "compileall", *options, output_dir)
        # Lambda runs as another user, whatever the umask was here.
        for path in folder.rglob("*"):
            path.chmod(0o755 if path.is_dir() else 0o644)
        return True

    def _install(self, folder: Path) -> None:
        platform = ["--python-platform", self._target.platform] if self._target.platform else []
        _run(
            "install the functions' dependencies",
            *(find_uv_bin(), "pip", "install", "--quiet", "--requirement", str(REQUIREMENTS)),
            *("--target", str(folder), "--python", sys.executable, "--link-mode", "copy"),
            *("--no-deps", "--only-binary", ":all:", "--no-compile-bytecode"),
            *("--python-version", self._target.python, *platform),
        )


def _without_proxy_login(config: Path) -> bytes:
    """Removes the proxy's password. AWS ignores `[network]`, and anyone who reads the code would see it."""
    data, proxy = config.read_bytes(), read_toml(config).get("network", {}).get("proxy", "")
    if "@" not in proxy:
        return data

    def without_login(setting: re.Match[str]) -> str:
        # The string is compared once it is parsed, since a login such as DOMAIN\user is written with escapes.
        with suppress(tomllib.TOMLDecodeError):  # A comment can look like a setting.
            if tomllib.loads(f"value = {setting[2]}")["value"] == proxy:
                return f'{setting[1]}"http://{proxy.rpartition("@")[2]}"'
        return setting[0]

    text = _PROXY_SETTING.sub(without_login, data.decode(media_types.unicode_encoding(data)))
    if "@" in tomllib.loads(text)["network"]["proxy"]:
        raise ConfigError(f"{config}: network.proxy: write it in plain quotes, so its login can be left out")
    return text.encode()


def _own_files() -> Iterator[tuple[str, bytes]]:
    """Yields our own files from wherever the packages are installed, in a checkout or in site-packages."""
    for package in _PACKAGES:
        spec = importlib.util.find_spec(package)
        assert spec
        root = Path(str(spec.origin)).parent
        for path in root.rglob("*"):
            inside = path.relative_to(root.parent)
            if path.is_file() and not any(it.startswith((".", "__pycache__")) for it in inside.parts):
                yield inside.as_posix(), path.read_bytes()


def _trim(folder: Path) -> None:
    unused = [
        path
        for path in (folder / "botocore/data").iterdir()
        if path.is_dir() and path.name not in AWS_SERVICES
    ]
    # Scripts and their records hold the path of this machine's Python.
    for path in (*unused, folder / "bin", folder / "Scripts"):
        shutil.rmtree(path, ignore_errors=True)
    for path in (*folder.glob("*.dist-info/RECORD"), *folder.glob(".lock")):
        path.unlink()


@cache  # The search takes half a second, and an app may have several deployments.
def _find_python(version: str) -> str | None:
    """Finds a Python of exactly this minor version, since bytecode is tied to it."""
    if sys.implementation.cache_tag == f"cpython-{version.replace('.', '')}":
        return sys.executable
    command = [find_uv_bin(), "python", "find", "--no-project", "--no-python-downloads", f"cpython@{version}"]
    found = subprocess.run(command, capture_output=True, text=True, check=False)
    return found.stdout.strip() if found.returncode == 0 else None


def _run(purpose: str, *command: str) -> None:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise BundlingError(f"Could not {purpose}:\n{done.stderr or done.stdout}")
