"""The docs' examples run, their links lead somewhere, and they name all that a user can set or call.

A page's `python` blocks run in order, as in a notebook, in a fresh starter project whose `run` is trained.
A block whose first line is `# name.py` or `# name.yaml` is saved as that file instead.
"""

import ast
import asyncio
import inspect
import re
import sys
import textwrap
from pathlib import Path
from types import ModuleType
from typing import get_args

import pytest
import typer.main
import yaml
from pydantic import BaseModel

import agentgraph
from agentgraph.cli.app import build
from agentgraph.config.schema import DECISIONS, Config
from agentgraph.defence.settings import MonitorSettings

ROOT = Path(__file__).parent.parent
PAGES = {page.relative_to(ROOT).as_posix(): page for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}
REFERENCE = PAGES["docs/reference.md"]
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
FILE = re.compile(r"# ([\w/]+\.(?:py|yaml))\n")


@pytest.mark.parametrize(
    "name", sorted(name for name in PAGES if "```python" in PAGES[name].read_text("utf-8"))
)
def test_examples_run(name, starter, monkeypatch):
    text, page = PAGES[name].read_text("utf-8"), ModuleType("example")
    monkeypatch.setitem(sys.modules, page.__name__, page)
    monkeypatch.syspath_prepend(starter)
    for block in FENCE.finditer(text):
        code = textwrap.dedent(block[3])
        if file := FILE.match(code):
            (starter / file[1]).parent.mkdir(exist_ok=True)
            (starter / file[1]).write_text(code, "utf-8")
        elif block[2] == "python":
            # Padded, so that tracebacks point at the page.
            in_place = "\n" * text.count("\n", 0, block.start(3)) + code
            result = eval(compile(in_place, PAGES[name], "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), vars(page))
            if inspect.iscoroutine(result):
                asyncio.run(result)


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def links(page):
    """Each relative link's file and heading."""
    found = re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [((page.parent / file).resolve() if file else page, heading) for file, heading in found]


def headings(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def named(*pages):
    """The words that these pages set as code."""
    spans = [span for page in pages for span in re.findall(r"`([^`\n]+)`", prose(page))]
    return set(re.findall(r"\w+", " ".join(spans)))


def keys(model):
    """Of a settings class and of all those within it."""
    own = set(model.model_fields)
    kinds = [field.annotation for field in model.model_fields.values()]
    for kind in kinds:
        kinds += get_args(kind)
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            own |= keys(kind)
    return own


@pytest.mark.parametrize(
    "page", [*PAGES.values(), ROOT / "experiments" / "README.md"], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    assert [
        (file.name, heading)
        for file, heading in links(page)
        if not file.exists() or (heading and heading not in headings(file))
    ] == []


def test_the_scripts_that_the_docs_name_exist():
    text = " ".join(page.read_text("utf-8") for page in PAGES.values())
    scripts = set(re.findall(r"experiments/[\w/]+\.py", text))
    assert scripts and [script for script in scripts if not (ROOT / script).exists()] == []


def test_the_reference_names_every_command_and_python_name():
    commands = set(typer.main.get_command(build()).commands)
    assert (commands | set(agentgraph.__all__)) - named(REFERENCE) == set()


def test_the_reference_or_a_page_that_it_links_names_every_config_key():
    every = set().union(*map(keys, (Config, MonitorSettings, *DECISIONS.values())))
    assert {"within_points", "doubt", "particles", "gpus"} < every
    assert set(Config.model_fields) - named(REFERENCE) == set()
    assert every - named(*{file for file, _ in links(REFERENCE)}) == set()


@pytest.mark.parametrize("name", sorted(PAGES))
def test_config_examples_are_valid(name):
    blocks = [block[3] for block in FENCE.finditer(PAGES[name].read_text("utf-8")) if block[2] == "yaml"]
    for block in (block for block in blocks if not FILE.match(block)):
        Config.model_validate({"team": [{"name": "any", "function": "any.py:any"}]} | yaml.safe_load(block))
