"""The docs' examples run, and their links lead somewhere.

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

import pytest

ROOT = Path(__file__).parent.parent
PAGES = {page.relative_to(ROOT).as_posix(): page for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}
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


@pytest.mark.parametrize("name", sorted(PAGES))
def test_links_lead_somewhere(name):
    prose = FENCE.sub("", PAGES[name].read_text("utf-8"))
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)[^)]*\)", re.sub(r"`[^`\n]*`", "", prose))
    assert [target for target in targets if not (PAGES[name].parent / target).exists()] == []
