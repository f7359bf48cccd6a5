"""How well the behaviour model predicts real models' changes of mind, on questions that it has not seen.

The baseline counts how often a model stays, copies a peer or does neither, by how many peers disagree.
"""

from argparse import ArgumentParser
from collections import Counter
from math import log
from pathlib import Path
from statistics import fmean

import pandas as pd
import torch
from agentgraph.training.planner.cast import Cast
from agentgraph.training.planner.evidence import Evidence, Hearing

from agentgraph.tasks.task import Task
from agentgraph.team.agent import Agent
from agentgraph.team.roles import Role
from agentgraph.team.team import Team
from agentgraph.training.planner.behaviour import Behaviour

FITTED, SCORED = 200, 600
MOVES = ("stay", "copy", "other")


def behaviour_model(rows: pd.DataFrame) -> float:
    evidence = Evidence(Cast(Team([Agent(name, Role(prompt=""), name) for name in "abc"]), [{}]))
    hearings, answers = [], []
    for number, row in enumerate(rows.itertuples()):
        evidence.open(Task("", str(number), choices=tuple("ABCD"), answer=row.gold, kind="choice"))
        record = evidence.records[number]
        record.solo = dict(enumerate(map(record.code, (row.before, row.peer1, row.peer2))))
        hearings.append(Hearing(0, number, (1, 2), (record.solo[1], record.solo[2])))
        answers.append(record.code(row.after))
    evidence.hearings, evidence.answers = hearings[:FITTED], answers[:FITTED]
    evidence.heard.update(hearing[:2] for hearing in evidence.hearings)
    behaviour = Behaviour(evidence, 0)
    for _ in range(4):
        behaviour.update(torch.ones(len(rows)))
    chances = behaviour.listening.chance(torch.tensor(answers[FITTED:]), hearings[FITTED:], evidence)
    return -float(chances.mean(0).log().mean())


def counting(rows: pd.DataFrame) -> float:
    cases = []
    for row in rows.itertuples():
        dissent = [peer for peer in (row.peer1, row.peer2) if peer and peer != row.before]
        move = "stay" if row.after == row.before else "copy" if row.after in dissent else "other"
        ways = {"stay": 1, "copy": len(set(dissent)), "other": 4 - len(set(dissent))}
        cases.append((len(dissent), move, ways[move]))
    seen = Counter(case[:2] for case in cases[:FITTED])
    return -fmean(
        log((seen[against, move] + 0.5) / sum(seen[against, other] + 0.5 for other in MOVES) / ways)
        for against, move, ways in cases[FITTED:]
    )


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument(
        "transitions",
        type=Path,
        help="a Parquet table of model, question, gold, before, peer1, peer2 and after, "
        "as made from the debates in amayuelas/multi-agent-attack",
    )
    table = pd.read_parquet(parser.parse_args().transitions).dropna(subset=["before", "after"])
    table = table.astype(object).where(table.notna(), None).sample(frac=1, random_state=0)
    for model, rows in table.groupby("model"):
        even = rows.question % 2 == 0
        rows = pd.concat([rows[even].head(FITTED), rows[~even].head(SCORED)])
        print(
            f"{model}: {behaviour_model(rows):.3f} nats an answer, against {counting(rows):.3f} by counting"
        )


if __name__ == "__main__":
    main()
