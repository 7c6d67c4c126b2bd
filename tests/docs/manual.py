"""The manual's pages, with the examples and links in each."""

import inspect
import pkgutil
import re
import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from markdown_it import MarkdownIt

from nnseg.cli.app import COMMANDS, build_app

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Page:
    name: str
    text: str

    def __str__(self):
        return self.name

    @cached_property
    def tokens(self):
        return MarkdownIt().enable("table").parse(self.text)

    @cached_property
    def spans(self):
        return [child for token in self.tokens for child in token.children or ()]

    @property
    def blocks(self):
        """The language and the text of each fenced block."""
        return [(token.info, token.content) for token in self.tokens if token.type == "fence"]

    @property
    def inline_code(self):
        return [span.content for span in self.spans if span.type == "code_inline"]

    @property
    def links(self):
        return [link for span in self.spans if (link := span.attrGet("href") or span.attrGet("src"))]

    @property
    def anchors(self):
        titles = [self.tokens[at + 1].content for at, token in enumerate(self.tokens) if token.type == "heading_open"]
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def read_page(path):
    return Page(path.relative_to(ROOT).as_posix(), path.read_text(encoding="utf-8"))


def help_page(command):
    return Page(f"help of {command}", inspect.getdoc(pkgutil.resolve_name(f"nnseg.cli.{command}:{command}")))


def commands_in(script):
    """Return the words after each `nnseg` that starts a command. A shell's variable stands for 0."""
    lines = re.sub(r"\$\{?\w+\}?", "0", script.replace("\\\n", " ")).splitlines()
    found = (re.search(r"(?:^|srun |-m |&& )nnseg (.*)", line.strip()) for line in lines)
    return [shlex.split(each[1], comments=True) for each in found if each]


def parse(words):
    """Return the arguments as the real command line binds them."""
    words = [word for word in words if word != "--verbose"]
    return build_app(words[0]).parse_args(words, print_error=False)[1].arguments


PAGES = [read_page(path) for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])]
NAMED = {page.name: page for page in PAGES}
HELP_PAGES = [help_page(command) for command in COMMANDS]
