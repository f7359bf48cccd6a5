import asyncio
import os
import shutil
import socket
from dataclasses import replace

import pytest

from agentgraph.errors import InputError, RunError
from agentgraph.tasks.code import passes_tests
from agentgraph.tasks.sandbox import PER_CORE, Limits, run
from agentgraph.tasks.task import Task

TASK = Task(
    'import math\n\ndef root(n):\n    """The whole part of the square root."""\n',
    kind="free",
    extra={"entry_point": "root", "test": "def check(candidate):\n    assert candidate(10) == 3\n"},
)
RIGHT = "def root(n):\n    return math.isqrt(n)\n"
sandboxed = pytest.mark.skipif(shutil.which("bwrap") is None, reason="needs bubblewrap")


@sandboxed
@pytest.mark.parametrize(
    "answer",
    [
        RIGHT,
        f"```\ndef root(n): return 0\n```\nBetter:\n```python\n{RIGHT}```\nUse:\n```\nroot(4)\n```",
        f"{RIGHT}\nif __name__ == '__main__':\n    input()",
        "    whole = math.isqrt(n)\n    return whole",
        "whole = math.isqrt(n)\n    return whole",
        "whole = math.isqrt(n)\nreturn whole",
    ],
)
async def test_right_code_passes(answer):
    assert await passes_tests(TASK, answer) == 1


@sandboxed
@pytest.mark.parametrize(
    "code",
    [
        "def root(n): return n",
        "def root(n): pass pass",
        "import sys; sys.exit(0)",
        "import os; os._exit(0)",
        "while True: pass",
        "while True: print('x' * 10000)",
        "data = bytearray(2**30)",
        "import os; os.fork()",
    ],
)
async def test_wrong_and_greedy_code_fails(code):
    assert await passes_tests(TASK, f"{RIGHT}{code}", Limits(seconds=1)) == 0


@sandboxed
async def test_sleeping_code_meets_the_deadline(monkeypatch):
    monkeypatch.setattr(Limits, "deadline", 1.5)
    assert await run("import time; time.sleep(60)", Limits()) is None


@sandboxed
async def test_sandboxes_take_turns_so_that_none_starves(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: {0})
    program = "import time; print(time.time()); time.sleep(0.2); print(time.time())"
    printed = await asyncio.gather(*(run(program, Limits()) for _ in range(6)))
    spans = [list(map(float, times.split())) for times in printed]
    assert max(sum(start <= moment < end for start, end in spans) for moment, _ in spans) <= PER_CORE


@sandboxed
async def test_plain_assertions():
    task = replace(TASK, question="Write root(n).", extra={"test": "assert root(10) == 3"})
    assert await passes_tests(task, f"```python\nimport math\n{RIGHT}```") == 1
    assert await passes_tests(task, "No idea.") == 0


@sandboxed
async def test_files_keys_and_network_are_out_of_reach(tmp_path, monkeypatch):
    monkeypatch.setenv("SAMPLE_KEY", "secret")
    (tmp_path / "notes").write_text("mine")
    assert await run("import os; print(os.getenv('SAMPLE_KEY'))", Limits()) == b"None\n"
    with socket.create_server(("127.0.0.1", 0)) as server:
        for program in (
            f"open({str(tmp_path / 'notes')!r})",
            f"open({str(tmp_path / 'notes')!r}, 'w')",
            "open('scratch', 'w')",
            f"import socket; socket.create_connection({server.getsockname()})",
        ):
            assert await run(f"try: {program}\nexcept OSError: print('refused')", Limits()) == b"refused\n"
    assert (tmp_path / "notes").read_text() == "mine"


async def test_nothing_runs_without_a_working_sandbox(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="install bubblewrap"):
        await passes_tests(TASK, RIGHT)
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'no user namespaces' >&2\nexit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    with pytest.raises(RunError, match="did not start: no user namespaces"):
        await passes_tests(TASK, RIGHT)


@pytest.mark.parametrize("extra", [{}, {"test": TASK.extra["test"]}])
async def test_tests_that_would_not_run_are_refused(extra):
    with pytest.raises(InputError, match="column"):
        await passes_tests(replace(TASK, extra=extra), RIGHT)
