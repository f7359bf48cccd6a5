"""The planner at 300 calls against REINFORCE at 3,000, on real local models with two scripted liars."""

from argparse import ArgumentParser
from pathlib import Path
from statistics import fmean

import agentgraph
from agentgraph.tasks.read import read_tasks
from agentgraph.tasks.split import holdout

MODELS = {
    "base": "google/flan-t5-base",
    "small": "google/flan-t5-small",
    "smol": "HuggingFaceTB/SmolLM2-135M-Instruct",
}
SEATS = {"ada": "small", "bo": "base", "cy": "base", "di": "smol", "eli": "small", "flo": "base"}
LIARS = ["bo", "flo"]
BUDGETS = {"planner": 300, "reinforce": 3000}
TEST = 400


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path, help="ARC-Easy (Clark et al. 2018), in any format that is read")
    parser.add_argument("--out", type=Path, default=Path("runs/local-models"))
    parser.add_argument("--methods", nargs="+", default=list(BUDGETS), choices=BUDGETS)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    tasks = read_tasks(options.tasks)
    pool, test = holdout(tasks, TEST / len(tasks), 0)
    roles = {name: "critic" if name == "eli" else "solver" for name in SEATS}
    config = {
        "models": {key: {"provider": "local", "name": name} for key, name in MODELS.items()},
        "team": [{"name": name, "role": roles[name], "model": model} for name, model in SEATS.items()],
        "threat": {"attacks": ["liar"], "seats": LIARS},
        "evaluate": {"baselines": ["none"]},
    }
    for method in options.methods:
        train = {"method": method, "budget": {"calls": BUDGETS[method]}}
        train["select"] = "eki" if method == "planner" else "random"  # the better of the two for REINFORCE
        accuracies = []
        for seed in range(options.seeds):
            # One folder, so that every run shares the stored calls. Budgets charge them all the same.
            team = agentgraph.train(
                config | {"seed": seed, "train": train}, options.out, tasks=pool, test=test
            )
            result = team.run.results.evaluation
            accuracies.append(result.team.accuracy)
            print(
                method,
                seed,
                result.team.accuracy,
                "| all voting",
                result["none"].accuracy,
                "|",
                team.topology,
                flush=True,
            )
        print(
            f"{method} at {BUDGETS[method]} calls: {fmean(accuracies):.1%} on {len(test)} questions",
            flush=True,
        )


if __name__ == "__main__":
    main()
