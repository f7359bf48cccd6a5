"""How well answers are found in real models' replies, and how the time grows with a reply's length.

    python experiments/extraction.py [--panel FOLDER]... [--cases FILE]

experiments/README.md describes a panel, whose `answer` column is the reference here. A cases file has
a JSON line per reply: kind, text, choices and the `expected` answer. The baseline is the usual one-line
rule: the first "answer is (C)" or else the first capital letter, and the last number.
"""

import argparse
import json
import re
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path

from agentgraph.tasks.kinds import KINDS, TEXT, kind_of
from agentgraph.tasks.read import read_tasks
from agentgraph.tasks.tables import read_table
from agentgraph.tasks.task import Task

AWKWARD = [
    *("The answer is ", "answer:", "The answer is (A) or ", "\\boxed{", "#### 1", "(X)\n", "A\n", "(A) is "),
    *("1", "1,", "1,000", "1/", "1 ", ". ", " ", "\n", "(", '"', "*", "\\", "<think>", "the ", "A. ", "é"),
]


def baseline(task: Task, reply: str) -> str | None:
    if task.choices:
        found = re.search(r"answer is \(?([A-J])\b", reply) or re.search("([A-Z])", reply)
        return found and found[1]
    return next(reversed(re.findall(r"-?\d+(?:\.\d+)?", reply.replace(",", ""))), None)


def panel(folder: Path) -> None:
    tasks = {task.id: task for task in read_tasks(folder / "tasks.parquet")}
    replies = read_table(folder / "responses.parquet")
    counts: Counter[str] = Counter()
    seconds = 0.0
    for id_, text, reference in zip(*map(replies.cells, ("task_id", "text", "answer")), strict=True):
        task, started = tasks[id_], time.process_time()
        answer = kind_of(task).extract(task, text or "")
        seconds += time.process_time() - started
        if reference:
            counts["agrees" if answer == reference else "differs" if answer else "abstains"] += 1
            counts["baseline agrees"] += baseline(task, text or "") == reference
    total = sum(map(bool, replies.cells("answer")))
    shares = ", ".join(f"{name} {count / total:.2%}" for name, count in sorted(counts.items()))
    print(f"{folder.name}: {total:,} with a reference: {shares}; {1e6 * seconds / len(replies):.0f} µs each")


def options(folder: Path) -> None:
    """Short options stand in for gold texts: each should match its echo, and not its neighbour."""
    counts: Counter[str] = Counter()
    for task in read_tasks(folder / "tasks.parquet"):
        texts = [
            text.strip() for text in task.choices if len(text.split()) <= TEXT.MAX_WORDS and "\n" not in text
        ]
        for text, neighbour in pairwise(dict.fromkeys(texts[:3])):
            asked = Task(task.question, answer=text)
            counts["pairs"] += 1
            for name, said in (("echoes right", text), ("neighbours right", neighbour)):
                counts[name] += int(TEXT.score(asked, TEXT.extract(asked, f"The answer is {said}")))
    if counts:
        print(f"{folder.name}, options as text: {dict(counts)}")


def cases(path: Path) -> None:
    rows = [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]
    tasks = [Task("", choices=tuple(row["choices"] or ()), kind=row["kind"]) for row in rows]
    for name, extract in (
        ("agentgraph", lambda t, text: kind_of(t).extract(t, text)),
        ("baseline", baseline),
    ):
        right = sum(
            extract(task, row["text"]) == row["expected"] for task, row in zip(tasks, rows, strict=True)
        )
        print(f"{path.name}: {name} {right} of {len(rows)}")


def growth() -> None:
    """The slowest of the awkward replies for each kind, at 10,000 and 100,000 characters."""
    for name, kind in KINDS.items():
        task = Task("", kind=name, choices=("up", "down") * (name == "choice"), labels=("up", "down"))
        worst = []
        for length in (10_000, 100_000):
            times = []
            for piece in AWKWARD:
                started = time.process_time()
                kind.extract(task, f"Answer: {piece * (length // len(piece))}?")
                times.append((time.process_time() - started, piece))
            worst.append(max(times))
        print(
            f"{name}: " + ", then ".join(f"{1000 * seconds:.0f} ms on {piece!r}" for seconds, piece in worst)
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--panel", type=Path, action="append", default=[])
    parser.add_argument("--cases", type=Path)
    arguments = parser.parse_args()
    for folder in arguments.panel:
        panel(folder)
        options(folder)
    if arguments.cases:
        cases(arguments.cases)
    growth()
