"""CPU time and peak memory to read generated tasks, beside pandas loading the same file unchecked.

    python experiments/read_speed.py [--tasks 10000 100000]

Each reading runs in a process of its own. Imports are left out of the time and included in the memory.
"""

import argparse
import multiprocessing
import random
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

FORMATS = ("jsonl", "csv", "parquet")


def write(folder: Path, count: int) -> None:
    import pandas as pd

    rng = random.Random(0)
    words = [f"word{number}" for number in range(5000)]
    table = pd.DataFrame(
        {"id": f"q{number}", "question": " ".join(rng.choices(words, k=30))}
        | {letter: " ".join(rng.choices(words, k=3)) for letter in "ABCD"}
        | {"answer": rng.choice("ABCD"), "subject": rng.choice(words[:50])}
        for number in range(count)
    )
    table.to_json(folder / "tasks.jsonl", orient="records", lines=True)
    table.to_csv(folder / "tasks.csv", index=False)
    table.to_parquet(folder / "tasks.parquet")


def measure(reader: str, path: Path) -> str:
    from agentgraph.tasks.read import iter_tasks, read_tasks
    from agentgraph.tasks.tables import read_table

    if reader == "pandas":
        import pandas as pd

        load = {".jsonl": lambda: pd.read_json(path, lines=True), ".csv": lambda: pd.read_csv(path)}
    readers = {
        "read_tasks": lambda: read_tasks(path),
        "iter_tasks": lambda: sum(1 for _ in iter_tasks(path)),
        "read_table": lambda: read_table(path),
        "pandas": lambda: load.get(path.suffix, lambda: pd.read_parquet(path))().to_dict("records"),
    }
    started = time.process_time()
    readers[reader]()
    seconds, peak = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return f"{reader} {seconds:.2f} s {peak / 1024:.0f} MB"


def main(counts: list[int]) -> None:
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        for count in counts:
            pool.submit(write, Path(name), count).result()
            for suffix in FORMATS:
                path = Path(name, f"tasks.{suffix}")
                readers = ("read_tasks", "iter_tasks", "read_table", "pandas")
                results = [pool.submit(measure, reader, path).result() for reader in readers]
                print(f"{count:>9,} {suffix:<8}", " | ".join(results), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tasks", type=int, nargs="+", default=[10_000, 100_000])
    main(parser.parse_args().tasks)
