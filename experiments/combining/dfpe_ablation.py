"""DFPE's ablations and sensitivity plots on recorded MMLU-Pro replies, fitted on every tenth task.

    python experiments/combining/dfpe_ablation.py PANEL --plot dfpe.png [--tier small]

experiments/README.md describes PANEL. The first run embeds replies, which takes minutes on a CPU.
`--pseudo-subjects` also hides the subjects and finds them again, which embeds every question.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from common import points, read_panel
from matplotlib.figure import Figure

from agentgraph.ensemble.arrays import thinned
from agentgraph.ensemble.dfpe import DFPE
from agentgraph.ensemble.subjects import PseudoSubjects
from agentgraph.llm.embeddings import embed
from agentgraph.stats import paired

APART = 1e-12  # an eps at which only identical fingerprints merge
ABLATIONS = {
    "optimal preset": {},
    "balanced preset": {"preset": "balanced"},
    "no clustering": {"eps": APART},
    "no quantile filter": {"quantile": 0},
    "equal weights": {"gamma": 0},
}
SWEEPS = {
    "quantile": (0, 0.05, 0.2, 0.35, 0.5, 0.7, 0.9),
    "gamma": (0, 1, 2.5, 5, 10, 15, 25),
    "eps": (1e-4, 1e-3, 0.01, 0.03, 0.06, 0.1, 0.3),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--plot", type=Path, required=True)
    parser.add_argument("--tier", choices=("small", "mid", "all"), default="small")
    parser.add_argument("--fingerprint-tasks", type=int, default=8)
    parser.add_argument("--pseudo-subjects", action="store_true")
    options = parser.parse_args()
    tasks, panel, tiers = read_panel(options.folder)
    models, fit = tiers[options.tier], tasks.index % 10 == 0
    answers, gold, given = (part.to_numpy(object) for part in (panel[models], tasks.answer, tasks.subject))

    shards = (np.flatnonzero(given[fit] == subject).tolist() for subject in sorted(set(given)))
    rows = [row for shard in shards for row in thinned(shard, options.fingerprint_tasks)]
    replies = pd.read_parquet(options.folder / "responses.parquet").set_index(["task_id", "model"]).text
    texts = replies[pd.MultiIndex.from_product([tasks.id[fit].iloc[rows], models])].fillna("").tolist()
    embeddings = dict(zip(rows, embed(texts).reshape(len(rows), len(models), -1), strict=True))

    def run(subjects: np.ndarray = given, **settings) -> tuple[np.ndarray, float]:
        vote = DFPE(**settings).fit(answers[fit], gold[fit], subjects[fit], embeddings=embeddings)
        called = (vote.weights(subjects[~fit], answers[~fit].shape) > 0).sum(1).mean()
        return vote.credit(answers[~fit], gold[~fit], subjects[~fit]), called

    results = {name: run(**settings) for name, settings in ABLATIONS.items()}
    results["one subject"] = run(np.full(len(tasks), None))
    if options.pseudo_subjects:
        questions = embed(tasks.question.tolist())
        found = np.array(PseudoSubjects().fit(questions[fit]).predict(questions), dtype=object)
        results[f"{len(set(found))} pseudo-subjects"] = run(found)
    print("| DFPE | Accuracy | Change (95% interval) | Models called |\n| --- | --- | --- | --- |")
    for name, (credit, called) in results.items():
        change = points(paired(credit, results["optimal preset"][0]))
        print(f"| {name} | {100 * credit.mean():.1f} | {change} | {called:.1f} |")

    figure = Figure((10, 4.5), layout="constrained")
    panels = figure.subplots(2, 3, sharex="col", sharey="row")
    for (top, bottom), (name, values) in zip(panels.T, SWEEPS.items(), strict=True):
        swept = [run(**{name: value}) for value in values]
        top.plot(values, [100 * credit.mean() for credit, _ in swept], "o-")
        bottom.plot(values, [called for _, called in swept], "o-")
        bottom.set(xlabel=name, xscale="log" if name == "eps" else "linear")
    panels[0, 0].set_ylabel("accuracy (%)")
    panels[1, 0].set_ylabel("models called")
    figure.savefig(options.plot, dpi=100)


if __name__ == "__main__":
    main()
