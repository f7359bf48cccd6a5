"""The process behind `algebra.equal`: a line of JSON in, a verdict out. It exits when its time runs out."""

import faulthandler
import json
import re
import sys
from functools import lru_cache
from typing import Any


def _far_apart(first: Any, second: Any) -> bool:
    """math-verify's tolerance is absolute, so to it 2e-23 joules are 7e-23 joules."""
    from sympy import Expr

    if (
        not (isinstance(first, Expr) and isinstance(second, Expr))
        or first.free_symbols != second.free_symbols
    ):
        return False
    point = {symbol: 1.37 + index for index, symbol in enumerate(sorted(first.free_symbols, key=str))}
    try:
        a, b = (complex(side.evalf(subs=point)) for side in (first, second))
    except (TypeError, ValueError, OverflowError):
        return False
    return bool(a and b) and abs(a - b) > 1e-5 * max(abs(a), abs(b))


def main() -> None:
    from math_verify import LatexExtractionConfig, parse, verify

    @lru_cache(maxsize=4096)
    def read(formula: str) -> Any:
        # A box is read whole. Between dollar signs, a part of a formula could pass for it.
        boxed = "\\boxed{" + re.sub(r"(?<!\\)\$", " ", formula) + "}"
        return parse(
            boxed, [LatexExtractionConfig(boxed_match_priority=0)], "first_match", "first_match", None
        )

    read("x+1")  # builds the grammar before any clock runs
    print("ready", flush=True)
    for line in sys.stdin:
        gold, answer, seconds = json.loads(line)
        faulthandler.dump_traceback_later(seconds, exit=True)  # needs neither a signal nor the GIL
        verdict = verify(read(gold), read(answer), timeout_seconds=None)
        verdict = verdict and ("%" in gold + answer or not _far_apart(read(gold)[0], read(answer)[0]))
        faulthandler.cancel_dump_traceback_later()
        print(bool(verdict), flush=True)


if __name__ == "__main__":
    main()
