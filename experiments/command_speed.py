"""CPU time and peak memory of each command on replayed models, at its usual size and at ten times that.

    python experiments/command_speed.py

Replies cost nothing here, so what is measured is the command's own work. The baseline is a Python
process that only imports the libraries behind the command line and the config.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

SKILLS = {"a": 0.8, "b": 0.7, "c": 0.6, "d": 0.5, "e": 0.3, "f": 0.1}
COMMAND = (sys.executable, "-m", "agentgraph")


def write_project(folder: Path, pool: int, stream: int) -> None:
    draw = random.Random(0)
    gold = [draw.choice("ABCD") for _ in range(pool)]
    tasks = [
        {"id": n, "question": f"Riddle {n}?", "choices": [*"wxyz"], "answer": gold[n]} for n in range(pool)
    ]
    (folder / "tasks.jsonl").write_text("".join(json.dumps(task) + "\n" for task in tasks))
    (folder / "few.jsonl").write_text("".join(json.dumps(task) + "\n" for task in tasks[: pool * 3 // 10]))
    rows = (
        f"{n},{model},{gold[n] if draw.random() < skill else draw.choice('ABCD')}\n"
        for n in range(pool)
        for model, skill in SKILLS.items()
    )
    (folder / "replies.csv").write_text("task_id,model,answer\n" + "".join(rows))
    replay = {"provider": "replay", "table": "replies.csv", "yielding": 0.8}
    team = {
        "models": {name: {**replay, "name": name} for name in SKILLS},
        "team": [{"name": name, "model": name} for name in SKILLS],
        "tasks": {"train": "tasks.jsonl"},
        "limit": {"calls": 10**6},
        "train": {"select": "random"},
    }
    (folder / "team.yaml").write_text(json.dumps(team))
    # A recording is held in memory, so the long stream goes to a function.
    (folder / "agent.py").write_text("async def reply(task, inbox):\n    return 'Answer: yes'\n")
    (folder / "one.yaml").write_text("team: [{name: a, function: 'agent.py:reply'}]")
    (folder / "stream.jsonl").write_text("".join(f'{{"question": "Riddle {n}?"}}\n' for n in range(stream)))


def cpu_and_memory(command: list[str], folder: Path = Path(), status: int = 0) -> tuple[float, float]:
    """Seconds and peak megabytes."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    _, ended, usage = os.wait4(subprocess.Popen(command, cwd=folder, **quiet).pid, 0)
    if os.waitstatus_to_exitcode(ended) != status:
        sys.exit(f"{' '.join(command)} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def measure(label: str, command: list[str], folder: Path, status: int = 0) -> None:
    seconds, megabytes = cpu_and_memory(command, folder, status)
    print(f"{label:<44}{seconds:7.2f} s{megabytes:7.0f} MB", flush=True)


def main() -> None:
    for pool, stream in ((1_000, 10_000), (10_000, 100_000)):
        with tempfile.TemporaryDirectory() as name:
            write_project(folder := Path(name), pool, stream)
            if pool == 1_000:
                imports = "import pydantic.main, rich.console, typer, yaml"
                measure("baseline: imports only", [sys.executable, "-c", imports], folder)
                measure("--help", [*COMMAND, "--help"], folder)
                measure("a config error", [*COMMAND, "train", "team.yaml", "--out=x", "--set=x=1"], folder, 2)
            for label, arguments in {
                f"train --dry-run, {pool:,} tasks": "train team.yaml --out run --dry-run",
                f"train, {pool:,} tasks, 30% held out": "train team.yaml --out run",
                f"eval, {pool * 3 // 10:,} tasks": "eval run few.jsonl",
                "ask": "ask run Which? --choice w --choice x --id 0",
                f"predict, {stream:,} tasks, one agent": "predict one.yaml stream.jsonl --out answers.jsonl",
            }.items():
                measure(label, [*COMMAND, *arguments.split()], folder)


if __name__ == "__main__":
    main()
