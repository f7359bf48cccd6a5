"""CPU time and peak memory of `gate`, `ensemble` and `crowd` on generated CSV files, start-up included.

    python experiments/combining/speed.py [--scales 1 10]

Each has a plain script beside it that reads the same file with pandas and checks nothing: MLpol for the
gate, a majority vote for `ensemble`, and each model's own score for `crowd`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

# A process reports its own peak, because the one that its parent is told includes the parent's. Linux only.
PRELUDE = f"""
import atexit, sys
sys.path.append({str(Path(__file__).resolve().parent)!r})
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
"""
PEERS = {
    "mlpol": "import common; t = pd.read_csv('numbers.csv').values; common.mlpol(t[:, 1:], t[:, 0])",
    "vote": "pd.read_csv('responses.csv').value_counts(['task_id', 'answer']).groupby('task_id').idxmax()",
    "scores": "t = pd.read_csv('forecasts.csv'); ((t.probability - t.outcome) ** 2).groupby(t.model).mean()",
}


def write(folder: Path, scale: float) -> None:
    random = np.random.default_rng(0)
    steps, tasks, questions = (int(size * scale) for size in (100_000, 11_820, 1000))
    columns = ["y", *(f"expert {n}" for n in range(10))]
    numbers = random.normal(size=(steps, 1)).cumsum(0) + random.normal(size=(steps, 11))
    pd.DataFrame(numbers.round(4), columns=columns).to_csv(folder / "numbers.csv", index=False)

    def answers(rows: int, models: int) -> np.ndarray:
        """The gold answer, then each model's."""
        letters = random.choice(list("ABCD"), (rows, models + 1))
        return np.where(
            random.random(letters.shape) < np.linspace(0.6, 0.1, models + 1), letters[:, :1], letters
        )

    pd.DataFrame(answers(steps, 10), columns=columns).to_csv(folder / "labels.csv", index=False)
    table, ids = answers(tasks, 22), np.arange(tasks)
    fields = {"id": ids, "question": [f"Question {n}?" for n in ids], "subject": ids % 14 + 100}
    fields |= {"answer": np.where(ids // 14 % 10, "", table[:, 0])} | {
        letter: letter * 3 for letter in "ABCD"
    }
    pd.DataFrame(fields).to_csv(folder / "tasks.csv", index=False)
    replies = {
        "task_id": ids.repeat(22),
        "model": [f"m{n}" for n in range(22)] * tasks,
        "answer": table[:, 1:].ravel(),
    }
    pd.DataFrame(replies).to_csv(folder / "responses.csv", index=False)

    outcome = random.integers(2, size=questions).repeat(30)
    forecasts = {
        "question_id": np.arange(questions).repeat(30),
        "model": [f"m{n}" for n in range(30)] * questions,
    }
    forecasts |= {
        "probability": (0.2 * outcome + 0.8 * random.random(len(outcome))).round(2),
        "outcome": outcome,
    }
    pd.DataFrame(forecasts).to_csv(folder / "forecasts.csv", index=False)


def measure(folder: Path, code: str, *arguments: str) -> str:
    start = os.times()
    command = [sys.executable, "-c", PRELUDE + code, *arguments]
    output = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout
    seconds = sum(os.times()[2:4]) - sum(start[2:4])
    return f"{seconds:.1f} s, {int(output.split()[-1]) / 1024:,.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scales", type=float, nargs="+", default=[1, 10])
    print("| Command | Input rows | agentgraph | Plain script |\n| --- | --- | --- | --- |")
    for scale in parser.parse_args().scales:
        with tempfile.TemporaryDirectory() as scratch:
            write(folder := Path(scratch), scale)
            for command, rows, peer in (
                ("gate numbers.csv --target y --out out.csv", 100_000, "mlpol"),
                ("gate labels.csv --target y --out out.csv", 100_000, None),
                ("ensemble tasks.csv responses.csv --method stack --out out.jsonl", 260_040, "vote"),
                ("ensemble tasks.csv responses.csv --method dfpe --out out.jsonl", 260_040, None),
                ("crowd forecasts.csv", 30_000, "scores"),
            ):
                ours = measure(folder, "from agentgraph.cli.app import main; main()", *command.split())
                theirs = measure(folder, f"import pandas as pd; {PEERS[peer]}") if peer else ""
                print(
                    f"| `{command.partition(' --out')[0]}` | {rows * scale:,.0f} | {ours} | {theirs} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
