"""Installs the project as its users do: outside the checkout, and with the newest dependencies.

The wheel goes on the oldest Python that payonce supports, and the git URL on the newest.
"""

import os
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.infra.commands import CDK
from tests.infra.ministack import ministack
from tests.platforms import programs
from tests.platforms.programs import MAIN_JOBS, TEST_PACKAGES, UV
from tests.programs import ROOT, run

pytestmark = [pytest.mark.emulator, pytest.mark.timeout(900)]


class Installation:
    def __init__(self, folder, url, python, environment):
        self.url, self.project, self.bin = url, folder / "project", folder / "venv/bin"
        self.environment = environment | {"PATH": f"{self.bin}{os.pathsep}{environment['PATH']}"}
        self.project.mkdir(parents=True)
        self.run(UV, "venv", "--python", programs.installed(f"{python}/bin/python"), self.bin.parent)
        self.plain = self.install(f"payonce @ {url}")
        self.help = self.run(self.bin / "payonce", "--help").stdout
        self.run(self.bin / "payonce", "init")
        # What `init` wrote must be enough to synthesize with.
        self.install("--requirement", "requirements.txt")
        self.run(*CDK, "synth", "--quiet")
        (self.bundle,) = (self.project / "cdk.out").glob("asset.*")

    def run(self, *command):
        return run(*command, cwd=self.project, env=self.environment)

    def install(self, *what):
        """Installs packages, and returns the names of all that are installed afterwards."""
        python = ("--python", self.bin / "python")
        self.run(UV, "pip", "install", *python, *what)
        listed = self.run(UV, "pip", "list", *python, "--format", "freeze").stdout
        return {line.partition("==")[0] for line in listed.splitlines()}


@pytest.fixture(scope="module")
def installed(source, wheel, installs):
    pythons = {"wheel": "oldest", "git": "newest"}
    urls = {"wheel": wheel.as_uri(), "git": f"git+{source.as_uri()}"}
    # The CDK's command line asks whose credentials it has, even to synthesize.
    with ministack(installs) as environment, ThreadPoolExecutor() as pool:
        # The two make the same template, so one is enough for the CDK's validator.
        environments = {"wheel": environment | {"CDK_VALIDATION": "true"}, "git": environment}
        started = {
            kind: pool.submit(Installation, installs / kind, url, pythons[kind], environments[kind])
            for kind, url in urls.items()
        }
        yield {kind: future.result() for kind, future in started.items()}


@pytest.fixture(params=["wheel", "git"])
def installation(request, installed):
    return installed[request.param]


def test_the_plain_install_has_the_command_and_neither_the_cdk_nor_moto(installation):
    assert "submit" in installation.help
    assert "payonce" in installation.plain
    assert not installation.plain & {"aws-cdk-lib", "constructs", "jsii", "moto", "uv"}


def test_init_asks_for_the_copy_that_is_installed_and_not_for_a_bare_name(installation):
    written = (installation.project / "requirements.txt").read_text()
    assert written.startswith(f"payonce[cdk] @ {installation.url}")


def test_the_bundle_is_built_for_lambda_with_every_file_of_ours(installation, source):
    bundle = installation.bundle
    binaries = list(bundle.rglob("*.so"))
    assert {it.read_bytes()[18] for it in binaries} == {183}, "each must be an ELF file for AArch64"
    assert any("cpython-313" in it.name for it in binaries)
    for package in (
        source / "functions/payonce",
        source / "clients/payonce_browser",
        source / "clients/payonce_wire",
    ):
        ours = {it.relative_to(package.parent) for it in package.rglob("*") if it.is_file()}
        assert {it for it in ours if not (bundle / it).is_file()} == set()
    assert (bundle / "payonce.toml").read_text() == (installation.project / "payonce.toml").read_text()


def test_two_installations_build_the_same_bundle(installed):
    first, second = (it.bundle for it in installed.values())
    assert first.name == second.name
    assert _contents(first) == _contents(second)


def test_the_oldest_python_here_is_the_oldest_that_the_package_allows(installed):
    wanted = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["requires-python"]
    oldest = installed["wheel"]
    assert oldest.run(oldest.bin / "python", "--version").stdout.startswith(f"Python {wanted.lstrip('>=')}.")


def test_the_main_jobs_run(installation):
    installation.install(*TEST_PACKAGES)
    scratch = f"--basetemp={installation.project.with_name('scratch')}"
    run(installation.bin / "python", *MAIN_JOBS, scratch, cwd=ROOT, env=installation.environment)


def test_the_demo_runs(installation):
    installation.install(f"payonce[local] @ {installation.url}")
    installation.run(installation.bin / "payonce", "demo")
    assert any(installation.project.rglob("*.mp4"))


def _contents(folder):
    return {it.relative_to(folder): hash(it.read_bytes()) for it in folder.rglob("*") if it.is_file()}
