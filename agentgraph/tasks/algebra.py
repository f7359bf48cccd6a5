"""Whether two formulas are equal, by math-verify.

It runs in a process of its own, started on first use. Its own timeouts need the main thread's signals,
and only a process can be stopped in the middle of `9^{9^{9^9}}`.
"""

import atexit
import json
import os
import re
import subprocess
import sys
import threading
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from agentgraph.errors import RunError
from agentgraph.tasks import notation

SECONDS = 3.0  # for one comparison, after which the two count as different
MAX_LENGTH = 400

_SIGN = re.compile(r"\\[A-Za-z{]|[\^=<>+]|\d[a-z]\b|[\d)] ?[*/,_!]|[*/] ?\d| - |\d\(")
_COMMAND = re.compile(r"\\(?:begin|end|text|mbox) ?\{[^{}]*\}|\\[A-Za-z]+|sin|cos|tan|cot|sec|csc|log|exp")
_WORD = re.compile(r"[^\W\d_]{4}|\b(?!and\b)[^\W\d_]{3}\b(?<![w-za-d]{3})")
_INDEX = re.compile(r"(?<=[^\W\d_])(?<![A-Za-z\\].)(?<!\d[eEx])(\d+)")
_CODE = re.compile(r"(?<![\d.,])0\d|\d[-/]\d+[-/]\d|\d\.\d+\.\d|[\"@#]")  # a date, a version or an id


@lru_cache(maxsize=4096)
def is_formula(text: str) -> bool:
    return bool(_SIGN.search(notation.from_unicode(text[:MAX_LENGTH]))) and is_operand(text)


def is_operand(text: str) -> bool:
    """Words and codes are not: as products of letters, `listen` would equal `silent`."""
    if len(text) > MAX_LENGTH or _WORD.search(_COMMAND.sub(" ", text := notation.from_unicode(text))):
        return False
    return "\\" in text or not _CODE.search(text)


@lru_cache(maxsize=2**16)
def equal(gold: str, answer: str) -> bool:
    """Not symmetric: `x = 5` answers 5, but 5 does not answer `x + y = 5`."""
    if max(len(gold), len(answer)) > MAX_LENGTH:
        return False
    return _WORKER.ask(_latex(gold), _latex(answer))


def _latex(text: str) -> str:
    """The 0 of `v0` is an index. Read as a factor, it would make every such formula zero."""
    return _INDEX.sub(r"_{\1}", notation.from_unicode(text))


class _Worker:
    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[str] | None = None

    def ask(self, gold: str, answer: str) -> bool:
        with self._lock:
            verdict = ""
            try:
                process = self._running()
                assert process.stdin and process.stdout
                print(json.dumps([gold, answer, SECONDS]), file=process.stdin, flush=True)
                verdict = process.stdout.readline().strip()
            finally:
                if not verdict:  # out of time, or interrupted with a verdict still to come
                    self.close()
            return verdict == "True"

    def _running(self) -> "subprocess.Popen[str]":
        if self._process is None or self._process.poll() is not None:
            self.close()
            command = [sys.executable, "-P", str(Path(__file__).with_name("algebra_worker.py"))]
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True
            )
            if not (self._process.stdout and self._process.stdout.readline()):
                raise RunError("Comparing formulas needs math-verify, which did not load. Install it again.")
        return self._process

    def close(self) -> None:
        if self._process:
            with suppress(OSError), self._process as process:
                process.kill()
        self._process = None


_WORKER = _Worker()
atexit.register(_WORKER.close)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_WORKER.forget)
