"""Scores Python answers by their task's tests, as HumanEval does."""

import ast
import re
import secrets
import textwrap

from agentgraph.errors import InputError
from agentgraph.tasks import sandbox
from agentgraph.tasks.task import Task

LIMITS = sandbox.Limits()
MAX_BODY = 100_000  # characters parsed outside the sandbox

_FENCE = re.compile(r"^[ \t]{0,8}```.*\n?", re.MULTILINE)
_DEFINITION = re.compile(r"^(?:def|class|import|from) ", re.MULTILINE)
# The question is run first where it is code, for its imports and helpers. The token is printed only after
# the tests, so that leaving early with a status of 0 does not pass.
_HARNESS = """
import sys
scope = {{"__name__": "solution"}}
try:
    exec({question!r}, scope)
except Exception:
    pass
exec({solution!r}, scope)
exec({test!r}, scope)
if {entry!r} and "check" in scope:
    scope["check"](scope[{entry!r}])
print({token!r}, file=sys.__stdout__)
"""


async def passes_tests(task: Task, answer: str, limits: sandbox.Limits = LIMITS) -> float:
    """1 if the answer's code passes the task's `test`: plain assertions, or `check(entry_point)`."""
    test, entry = task.extra.get("test"), str(task.extra.get("entry_point") or "").strip()
    if not isinstance(test, str) or not test.strip():
        raise InputError(f"Task {task.id} has no tests. Scoring code needs them in a column named test.")
    if not entry and re.search(r"^def check\(", test, re.MULTILINE):
        raise InputError(f"Task {task.id} needs a column entry_point: the function that check() is given.")
    token = secrets.token_hex(16)
    code = solution(task.question, answer, entry)
    harness = _HARNESS.format(question=task.question, solution=code, test=test, entry=entry, token=token)
    return float(token.encode() in (await sandbox.run(harness, limits) or b""))


def solution(question: str, answer: str, entry: str) -> str:
    """The last code block that defines the function. A bare body is joined to the question's signature."""
    blocks = _FENCE.split(answer)[1::2] or [answer]
    if not entry:
        return "\n".join(filter(_DEFINITION.search, map(textwrap.dedent, blocks)))
    for block in map(textwrap.dedent, reversed(blocks)):
        if re.search(rf"^def {re.escape(entry)}\(", block, re.MULTILINE):
            return block
    body = next((block for block in reversed(blocks) if "return" in block), blocks[-1])
    # A reply is trimmed, which takes the indent off its first line alone.
    bodies = (body, f"    {body}", textwrap.indent(body, "    "))
    return question + "\n" + next(filter(_is_one_body, bodies), body)


def _is_one_body(code: str) -> bool:
    try:
        return len(code) <= MAX_BODY and len(ast.parse(f"def f():\n{code}").body) == 1
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
