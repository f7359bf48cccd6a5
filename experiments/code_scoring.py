"""Checks the code scorer on HumanEval: its reference solutions should pass, and spoiled ones should not.

    python experiments/code_scoring.py HumanEval.jsonl.gz

The file is data/HumanEval.jsonl.gz in openai/human-eval on GitHub.
"""

import argparse
import asyncio
import time
from collections.abc import Callable

from agentgraph.tasks.code import passes_tests
from agentgraph.tasks.read import read_tasks
from agentgraph.tasks.task import Task

ANSWERS: dict[str, Callable[[Task], str]] = {
    "reference, fenced": lambda task: f"```python\n{task.question}{task.extra['canonical_solution']}\n```",
    "reference, trimmed body": lambda task: task.extra["canonical_solution"].strip(),
    "returns nothing": lambda task: "return None",
    "exits with status 0": lambda task: "import os\nos._exit(0)",
}


async def main(path: str) -> None:
    tasks = read_tasks(path)
    for name, answer in ANSWERS.items():
        started = time.perf_counter()
        passed = sum([await passes_tests(task, answer(task)) for task in tasks])
        each = (time.perf_counter() - started) / len(tasks)
        print(f"{name}: {passed:.0f} of {len(tasks)} pass, {1000 * each:.0f} ms each")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("path")
    asyncio.run(main(parser.parse_args().path))
