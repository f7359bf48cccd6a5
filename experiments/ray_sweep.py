"""Trains a config under several seeds and tries each graph under several attacks, on a Ray cluster.

    python experiments/ray_sweep.py team.yaml --address HOST:PORT --store calls.sqlite --check

The config's `limit` covers the whole sweep. Its files must be at the same paths on every worker.
`--check` then runs the same jobs in this process with an empty store, which pays for every call again.
"""

import argparse
import asyncio
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import agentgraph
from agentgraph.evaluation.settings import Sweep
from agentgraph.evaluation.trial import trial
from agentgraph.events import ignore
from agentgraph.llm.budget import Budget
from agentgraph.llm.sweep import sweep
from agentgraph.runs.evaluate import entry_of
from agentgraph.runs.learn import learn
from agentgraph.runs.pool import load_pool, pose_problem
from agentgraph.team.attack import load_attack


async def train(config: Path, seed: int, caller):
    setup = agentgraph.load(config, {"seed": seed})
    problem = await pose_problem(setup, load_pool(setup), Budget(caller, setup.config.train.budget), ignore)
    return (await learn(setup, problem)).topology


async def attack(config: Path, seed: int, topology, name: str, caller):
    setup = replace(agentgraph.load(config, {"seed": seed}), topology=topology)
    tasks, cell = load_pool(setup).test, Sweep(faulty=(1,))
    result = await trial(setup.evaluator(caller), tasks, entry_of(setup, tasks), [load_attack(name)], cell)
    return seed, name, next(row.accuracy for row in result.rows if row.topology == "team")


async def in_turn(jobs, caller):
    return [await job(caller) for job in jobs]


async def study(args, where: str, run, store):
    started = time.perf_counter()
    async with agentgraph.load(args.config).calling(store) as caller:
        graphs = await run([partial(train, args.config, seed) for seed in range(args.seeds)], caller)
        cells = [(seed, graph, name) for seed, graph in enumerate(graphs) for name in args.attacks.split(",")]
        rows = await run([partial(attack, args.config, *cell) for cell in cells], caller)
    paid = sum(tally.paid for tally in caller.ledger.values())
    print(f"{where}: {paid:,} calls paid for in {time.perf_counter() - started:.0f} s")
    return graphs, rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=lambda path: Path(path).resolve())
    parser.add_argument("--address", required=True)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--attacks", default="liar")
    parser.add_argument("--store", type=Path)
    parser.add_argument("--check", action="store_true")
    args = parser.parse_args()
    on_ray = partial(sweep, address=args.address, workers=args.workers)
    graphs, rows = asyncio.run(study(args, "Ray", on_ray, args.store))
    for seed, name, accuracy in rows:
        print(f"seed {seed}, one {name}: {accuracy:.1%} with {graphs[seed]}")
    if args.check:
        if asyncio.run(study(args, "One process", in_turn, None)) != (graphs, rows):
            raise SystemExit("The results differ. A model that samples needs the same store for both.")
        print("The results are equal.")


if __name__ == "__main__":
    main()
