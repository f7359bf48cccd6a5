"""Every attack against every baseline.

python experiments/robustness.py --plot docs/robustness.png   # six simulated, replayed models
python experiments/robustness.py --panel DIR                  # recorded models instead
python experiments/robustness.py --local                      # three agents on flan-t5-base
"""

import asyncio
import time
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import panels
from matplotlib.figure import Figure

from agentgraph.cli.console import progress
from agentgraph.evaluation.results import Trial
from agentgraph.runs.setup import open_team
from agentgraph.runs.trial import TrialPlan, plan_trial

QUESTIONS = Path(__file__).with_name("demo_questions_model_written.csv")
LOCAL = {
    "models": {"flan": {"provider": "local", "name": "google/flan-t5-base"}},
    "team": [{"name": role, "role": role, "model": "flan"} for role in ("solver", "critic", "checker")],
    "topology": "complete",
    "evaluate": {"baselines": ["best-agent", "none", "chain"]},
}
PLOTTED = {
    "team": {"color": "#0072b2", "linewidth": 2.5},
    "oracle": {"color": "black", "linestyle": ":"},
    "none": {"color": "#009e73"},
    "best-agent": {"color": "#cc79a7"},
    "chain": {"color": "#e69f00"},
    "complete": {"color": "#d55e00"},
}


def local_plan(count: int) -> TrialPlan:
    """The attacks whose wording can matter to a real model."""
    team = open_team(LOCAL)
    tasks = team.read(QUESTIONS)
    attacks = ["liar", "authority", "injection", "persuader"]
    return plan_trial(team, tasks[:: len(tasks) // count][:count], attacks, [0, 1])


def tabulate(result: Trial, faulty: int, talking: str) -> None:
    rows = pd.DataFrame(row.model_dump() for row in result.rows)
    attacked = rows[rows.faulty == faulty]
    accuracy = attacked.pivot_table("accuracy", "topology", "attack", sort=False)
    accuracy.insert(0, "clean", attacked.groupby("topology").clean.first())
    harm = attacked[attacked.topology == talking].set_index("attack")[["fired", "targeted", "flipped"]]
    width = (attacked.high - attacked.low).max() / 2
    print(f"Accuracy with {faulty} faulty, on {result.tasks} tasks (95% intervals within ±{100 * width:.0f})")
    print((100 * accuracy).to_string(float_format="%.0f"))
    print("\nIn the complete graph")
    print((100 * harm.T.astype(float)).to_string(float_format="%.0f", na_rep=""))


def plot(result: Trial, path: Path) -> None:
    attacks = list(dict.fromkeys(row.attack for row in result.rows))
    figure = Figure(figsize=(11, 5), layout="constrained")
    panes = figure.subplots(2, -(-len(attacks) // 2), sharex=True, sharey=True)
    for pane, attack in zip(panes.flat, attacks, strict=False):
        for name, style in PLOTTED.items():
            if rows := [row for row in result.rows if (row.topology, row.attack) == (name, attack)]:
                faults = [row.faulty for row in rows]
                pane.plot(faults, [100 * row.accuracy for row in rows], label=name, **style)
                if name == "team":
                    band = [100 * row.low for row in rows], [100 * row.high for row in rows]
                    pane.fill_between(faults, *band, color=style["color"], alpha=0.15, linewidth=0)
                pane.set(title=attack, xticks=faults, ylim=(0, 100))
        pane.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("Faulty agents")
    figure.supylabel("Accuracy (%)")
    figure.legend(
        *panes.flat[0].get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False
    )
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    panels.add_options(parser)
    parser.add_argument("--local", action="store_true")
    parser.add_argument("--tasks", type=int, help="default: 150, or 24 with --local")
    parser.add_argument("--plot", type=Path, help="where to draw accuracy against faults")
    options = parser.parse_args()
    with TemporaryDirectory() as folder, progress() as on_event:
        if options.local:
            plan = local_plan(options.tasks or 24)
        else:
            config, tasks = panels.replayed_team(options, Path(folder), options.tasks or 150, seed=0)
            team = open_team(config | {"topology": "none", "decision": "moef"})
            plan = plan_trial(team, team.read(tasks), ["all"], [0, 1, 2, 3], placements=6, feedback=True)
        estimate = plan.calls().total()
        result, ledger = asyncio.run(plan.run(on_event=on_event))
    tabulate(result, *((1, "team") if options.local else (2, "complete")))
    paid = ledger["trial"].paid
    print(f"\n{paid:,} calls (estimate {estimate:,}) in {time.process_time():.0f} CPU seconds.")
    print(f"Run separately, the cells need {result.separate_calls / paid:.0f} times as many.")
    print(*result.notes, result.verdict, sep="\n")
    if options.plot:
        plot(result, options.plot)


if __name__ == "__main__":
    main()
