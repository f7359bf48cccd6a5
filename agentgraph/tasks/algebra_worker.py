"""The process behind `algebra.equal`: a line of JSON in, a verdict out. It exits when its time runs out."""

import faulthandler
import json
import sys
from functools import lru_cache
from typing import Any


def main() -> None:
    from math_verify import LatexExtractionConfig, parse, verify

    @lru_cache(maxsize=4096)
    def read(formula: str) -> Any:
        # A box is read whole. Between dollar signs, a part of a formula could pass for it.
        boxed = f"\\boxed{{{formula}}}"
        return parse(
            boxed, [LatexExtractionConfig(boxed_match_priority=0)], "first_match", "first_match", None
        )

    read("x+1")  # builds the grammar before any clock runs
    print("ready", flush=True)
    for line in sys.stdin:
        gold, answer, seconds = json.loads(line)
        faulthandler.dump_traceback_later(seconds, exit=True)  # needs neither a signal nor the GIL
        verdict = verify(read(gold), read(answer), timeout_seconds=None)
        faulthandler.cancel_dump_traceback_later()
        print(bool(verdict), flush=True)


if __name__ == "__main__":
    main()
