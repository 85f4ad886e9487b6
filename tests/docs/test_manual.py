"""The manual is true: its guides run, its other examples parse, and its links lead somewhere."""

import json
import re
import shlex
import textwrap
import tomllib
from ast import PyCF_ALLOW_TOP_LEVEL_AWAIT
from contextlib import closing

import pytest
import typer

from payonce_tools.cli.app import app
from tests.docs import pages
from tests.docs.reader import Reader
from tests.programs import ROOT

AWS = "docs/guides/aws.md"
GUIDES = ["README.md", *(page for page in pages.PAGES if page.startswith("docs/guides/") and page != AWS)]


@pytest.fixture
def reader(tmp_path):
    with closing(Reader(tmp_path)) as reader:
        yield reader


@pytest.mark.lasts(150)
@pytest.mark.parametrize("guide", GUIDES)
def test_a_guide_does_what_it_says(reader, guide):
    reader.follow(guide)
    assert reader.ledger


@pytest.mark.emulator
def test_the_aws_guide_does_what_it_says_after_the_deploy(reader, deploy):
    """moto stands in for the deployment here, and tests/infra/test_deploy.py runs `cdk deploy` itself."""
    reader.follow("docs/guides/first-job.md")
    reader.stop_servers()
    stack = deploy("[providers.fal]")
    reader.export(stack.as_cloudformation_stack("PayOnce"), FAL_KEY=stack.provider.api_key)
    reader.follow(AWS)
    assert stack.ledger == []


@pytest.mark.parametrize("page", pages.PAGES)
def test_every_link_leads_to_a_file_and_a_heading(page):
    def is_broken(link):
        path, _, anchor = link.partition("#")
        target = ((ROOT / page).parent / path if path else ROOT / page).resolve()
        return not target.exists() or (anchor and anchor not in pages.anchors(target))

    assert [link for link in pages.links(page) if "://" not in link and is_broken(link)] == []


def test_every_page_of_the_manual_is_in_the_readme_and_every_page_that_the_code_names_exists():
    listed = {link.partition("#")[0] for link in pages.links("README.md")}
    assert {page for page in pages.PAGES if page.startswith("docs/")} - listed == set()
    sources = (
        path
        for folder in ("functions", "tools", "infra", "clients")
        for path in (ROOT / folder).rglob("*.py")
    )
    named = {name for path in sources for name in re.findall(r"docs/[\w/-]+\.md", path.read_text("utf-8"))}
    assert named - set(pages.PAGES) == set()


@pytest.mark.parametrize("page", pages.PAGES)
def test_every_example_parses(page):
    for block in pages.blocks(page):
        if block.language == "toml":
            tomllib.loads(block.text)
        elif block.language == "json":
            json.loads(block.text)
        elif block.language == "python":
            compile(textwrap.dedent(block.text), page, "exec", PyCF_ALLOW_TOP_LEVEL_AWAIT)


@pytest.mark.parametrize("page", [page for page in pages.PAGES if page != "CHANGELOG.md"])
def test_every_command_and_option_that_a_page_shows_exists(page):
    text = (ROOT / page).read_text("utf-8").replace("\\\n", "")
    inline = re.findall(r"`payonce ([^`]+)`", text)
    in_blocks = (
        line
        for block in pages.blocks(page)
        if block.language in ("sh", "console", "powershell")
        for line in re.findall(r"^(?:\$ )?payonce (?!is )([^#|&>\n]+)", block.text.replace("\\\n", ""), re.M)
    )
    assert [line for line in (*inline, *in_blocks) if not _exists(shlex.split(line))] == []


def _exists(words):
    command = typer.main.get_command(app)
    while words and not words[0].startswith("-") and hasattr(command, "commands"):
        if (command := command.commands.get(words.pop(0))) is None:
            return False
    options = {"--help", *(name for param in command.params for name in (*param.opts, *param.secondary_opts))}
    return all(word.partition("=")[0] in options for word in words if re.match(r"--\w", word))
