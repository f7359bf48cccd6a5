"""What each defence buys under attacks that it never saw, and what it costs when there is none.

    python experiments/defences.py              # six simulated, replayed models
    python experiments/defences.py --panel DIR  # recorded models instead

Robust graphs train against one liar in a moving seat. They are tested against other attacks, and against
pairs of faulty seats, which training never shows them.
"""

import asyncio
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import panels

import agentgraph
from agentgraph.runs.setup import Setup
from agentgraph.runs.trial import plan_trial

POOL = 300
MOVING = {"attacks": ["liar"], "count": 1}
TRAINED = {
    "trained, no threat": {},
    "trained for the mean": {"threat": MOVING},
    "trained for the worst seat": {"threat": MOVING | {"objective": "worst"}},
}
FIXED = {"plain vote": {"topology": "none"}, "MoE-F with feedback": {"topology": "none", "decision": "moef"}}
UNSEEN = {1: ["tamper", "crash"], 2: ["colluder", "sleeper"]}


def test(team: Setup, tasks: list[dict]) -> dict[str, float]:
    """Percentages. Every agent is honest in the clean run and in training, so any alarm is a false one."""
    found = {}
    for faulty, attacks in UNSEEN.items():
        result, _ = asyncio.run(plan_trial(team, team.read(tasks), attacks, [0, faulty], feedback=True).run())
        clean = result.row("team", attacks[0], 0)
        found["clean"] = 100 * clean.accuracy
        for attack in attacks:
            row = result.row("team", attack, faulty)
            found[f"{faulty} {attack}"] = 100 * row.accuracy
            if attack == "tamper":
                found["worst seat"] = 100 * row.worst.accuracy.value
    size = len(panels.NAMES)
    found["honest agents named"] = 100 * len(team.run.findings.suspects) / size if team.run else float("nan")
    return found | {"honest agents unheard": 100 * (1 - clean.calls / size)}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    panels.add_options(parser)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tasks", type=int, default=300, help="test tasks for each seed")
    parser.add_argument("--calls", type=int, default=600, help="the training budget")
    options, rows = parser.parse_args(), []
    for seed in range(options.seeds):
        with TemporaryDirectory() as name:
            config, tasks = panels.replayed_team(options, Path(name), POOL + options.tasks, seed)
            config |= {"train": {"budget": {"calls": options.calls}}, "tasks": {"holdout": 0}}
            config |= {"evaluate": {"baselines": []}}
            teams = {label: agentgraph.load(config | changes) for label, changes in FIXED.items()}
            for label, changes in TRAINED.items():
                teams[label] = agentgraph.train(config | changes, Path(name, label), tasks=tasks[:POOL])
            rows += [{"defence": label} | test(team, tasks[POOL:]) for label, team in teams.items()]
    means = pd.DataFrame(rows).groupby("defence", sort=False).mean()
    print(means.to_string(float_format="%.1f", na_rep=""))


if __name__ == "__main__":
    main()
