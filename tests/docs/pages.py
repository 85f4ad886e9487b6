"""The manual's pages, and the code blocks, links and headings in them."""

import re
import shlex
import subprocess
from typing import NamedTuple

from markdown_it import MarkdownIt

from tests.programs import ROOT

_LISTED = subprocess.run(
    ["git", "ls-files", "--cached", "--others", "--exclude-standard", "*.md"],
    cwd=ROOT,
    capture_output=True,
    text=True,
    check=True,
)
PAGES = [name for name in _LISTED.stdout.splitlines() if (ROOT / name).exists()]


class Block(NamedTuple):
    language: str
    settings: dict[str, str]  # These follow the language, as in: console exit=4
    text: str


def _tokens(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text(encoding="utf-8"))


def blocks(page):
    for token in _tokens(page):
        if token.type == "fence":
            language, *settings = shlex.split(token.info) or [""]
            yield Block(language, dict(setting.split("=", 1) for setting in settings), token.content)


def links(page):
    inline = (child for token in _tokens(page) for child in token.children or ())
    return [
        token.attrGet("href") or token.attrGet("src")
        for token in inline
        if token.type in ("link_open", "image")
    ]


def anchors(page):
    """Returns each heading's anchor, as GitHub makes it."""
    tokens = _tokens(page)
    titles = (tokens[at + 1] for at, token in enumerate(tokens) if token.type == "heading_open")
    texts = ("".join(child.content for child in title.children) for title in titles)
    return [re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in texts]


def session(block):
    """Yields each command of a console block, with the lines that the manual says it prints."""
    for entry in re.split(r"^\$ ", block.text.replace("\\\n", ""), flags=re.M)[1:]:
        command, *printed = entry.splitlines()
        yield command, [line for line in printed if line.strip()]
