"""Vote, DFPE and stack on recorded MMLU-Pro answers. experiments/README.md describes PANEL.

    python experiments/combining/weighted_votes.py PANEL

Fitted on every tenth task and scored on the rest, then on five random labels per subject. Tied answers
share the credit. No replies are embedded here, so every model is its own DFPE cluster.
"""

import argparse
from pathlib import Path

import numpy as np
from common import points, read_panel

from agentgraph.ensemble.dfpe import DFPE
from agentgraph.ensemble.stack import Stack
from agentgraph.ensemble.voting import Vote
from agentgraph.stats import paired

DRAWS = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    tasks, panel, tiers = read_panel(parser.parse_args().folder)
    gold, subjects = tasks.answer.to_numpy(object), tasks.subject.to_numpy(object)
    splits = {
        "every tenth": [tasks.index % 10 == 0],
        "5 per subject": [
            tasks.index.isin(tasks.groupby("subject").sample(5, random_state=draw).index)
            for draw in range(DRAWS)
        ],
    }
    print("| Labels | Models | Best single | Vote | DFPE | Stack | Stack, half the models | Stack − DFPE |")
    print("| --- " * 8 + "|")
    for split, masks in splits.items():
        for tier, models in tiers.items():
            answers = panel[models].to_numpy(object)
            credit = np.full((5, len(tasks), len(masks)), np.nan)
            for draw, fit in enumerate(masks):
                right = answers == gold[:, None]
                credit[0, ~fit, draw] = right[~fit, right[fit].sum(0).argmax()]
                for at, vote in enumerate((Vote(), DFPE(), Stack(), Stack(len(models) // 2)), 1):
                    vote.fit(answers[fit], gold[fit], subjects[fit])
                    credit[at, ~fit, draw] = vote.credit(answers[~fit], gold[~fit], subjects[~fit])
            gain = paired(credit[3], credit[2])
            cells = " | ".join(f"{100 * np.nanmean(each):.1f}" for each in credit)
            print(f"| {split} | {tier} ({len(models)}) | {cells} | {points(gain)} |")


if __name__ == "__main__":
    main()
