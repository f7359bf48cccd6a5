"""The EKI paper's comparison: seven parts selection and one part REINFORCE, against eight on random tasks.

    python experiments/rollout_selection.py PANEL

Six agents give recorded MMLU-Pro answers alone, and yield to their peers by a simulated rule.
"""

import asyncio
from argparse import ArgumentParser
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from agentgraph.graph.space import GraphSpace
from agentgraph.graph.topology import DECISION, Topology
from agentgraph.llm.budget import Budget
from agentgraph.llm.caller import Caller
from agentgraph.llm.embeddings import embed
from agentgraph.llm.model import Model
from agentgraph.llm.request import Reply, Request
from agentgraph.llm.settings import Caps
from agentgraph.seeds import derive
from agentgraph.tasks.task import Task
from agentgraph.team.agent import Agent
from agentgraph.team.evaluator import Evaluator
from agentgraph.team.roles import Role
from agentgraph.team.team import Team
from agentgraph.training import reinforce
from agentgraph.training.problem import Problem
from agentgraph.training.proposal import supervise
from agentgraph.training.settings import TrainSettings

MODELS = (
    "Meta-Llama-3.1-70B-Instruct",
    "Mistral-7B-v0.1",
    "Meta-Llama-3-70B",
    "Qwen1.5-110B",
    "Yi-6B",
    "Meta-Llama-3.1-8B-Instruct",
)
LIARS = MODELS[2:4]
POOL, TEST = 1000, 1000
YIELDING = 0.9  # the chance of giving way when every peer disagrees
PART = 75_000  # tokens
SIZES = {"candidates": 50, "keep": 10}
RANDOM = "8 parts random"
ARMS = {
    RANDOM: {"tokens": 8 * PART, "select": "random"},
    "7 parts EKI + 1 training": {"tokens": 8 * PART, "select": "eki", "selection": SIZES | {"share": 7 / 8}},
    "1 part on ten random tasks": {"tokens": PART, "select": "random", "selection": SIZES},
}


def read(panel: Path) -> tuple[list[Task], pd.DataFrame]:
    """The pool followed by the test tasks, and the models' replies to them."""
    rows = pd.read_parquet(panel / "tasks.parquet").sample(POOL + TEST, random_state=0)
    tasks = [
        Task(r.question, r.id, choices=tuple(r.choices), answer=r.answer, subject=r.subject, kind="choice")
        for r in rows.itertuples()
    ]
    wanted = [("model", "in", MODELS), ("task_id", "in", list(rows.id))]
    return tasks, pd.read_parquet(panel / "responses.parquet", filters=wanted)


class World:
    """Under attack, two agents always give the same wrong answer."""

    def __init__(self, panel: Path, attacked: bool) -> None:
        tasks, replies = read(panel)
        self.pool, self.test, self.space = tasks[:POOL], tasks[POOL:], GraphSpace(MODELS)
        self.liars = LIARS if attacked else ()
        self.lies = {task.id: "B" if task.answer == "A" else "A" for task in tasks}
        keys = list(zip(replies.model, replies.task_id, strict=True))
        self.answers = {
            k: a if isinstance(a, str) else None for k, a in zip(keys, replies.answer, strict=True)
        }
        self.lengths = dict(zip(keys, replies.text.fillna("").str.len() // 4, strict=True))
        self.say, self.accuracy = cache(self.say), cache(self.accuracy)
        self.embed = cache(embed)

    def say(self, agent: str, task: str, votes: tuple[str, ...]) -> str | None:
        if agent in self.liars:
            return self.lies[task]
        own = self.answers[agent, task]
        dissent, luck = [vote for vote in votes if vote != own], derive(agent, task, *votes)
        if dissent and (own is None or luck / 2**63 < YIELDING * len(dissent) / len(votes)):
            return dissent[luck % len(dissent)]
        return own

    def score(self, graph: Topology, task: Task) -> float:
        """A graph's score without the executor, which is far quicker. Tied votes share the credit."""
        said: dict[str, str | None] = {}
        for node in (*graph.order, DECISION):
            votes = tuple(sorted(vote for sender in graph.senders(node) if (vote := said[sender])))
            said[node] = None if node == DECISION else self.say(node, task.id, votes)
        tally = list(Counter(votes).values())
        wins = votes and votes.count(task.answer) == max(tally)
        return 1 / tally.count(max(tally)) if wins else 0.0

    def accuracy(self, graph: Topology) -> float:
        return 100 * float(np.mean([self.score(graph, task) for task in self.test]))

    def train(self, seed: int, tokens: int, **settings: object) -> dict[str, float]:
        """One run of the product's own selection and REINFORCE, through its budget and call store."""

        async def run() -> dict[str, float]:
            names = self.space.nodes
            team = Team([Agent(name, Role(prompt="Solve it."), name) for name in names], seed=seed)
            async with Caller(dict.fromkeys(names, _Recorded(self))) as caller:
                budget = Budget(caller, Caps(tokens=tokens))
                chosen = TrainSettings(method="reinforce", **settings)
                problem = Problem(
                    Evaluator(team, budget), budget, self.space, self.pool, chosen, self._embed_questions
                )
                accuracy = self.accuracy((await supervise(reinforce.propose, problem)).topology)
            spent = {phase: budget.by_phase[phase].tokens / 1e3 for phase in ("select", "train")}
            return {"accuracy": accuracy, "calls": budget.spent.calls, **spent}

        return asyncio.run(run())

    def _embed_questions(self, texts: list[str]) -> np.ndarray:
        return self.embed(tuple(texts))


class _Recorded(Model):
    """Counts the prompt and the recorded replies read and written, at four characters a token."""

    def __init__(self, world: World) -> None:
        self.world, self.max_tokens = world, 2048

    def identity(self, request: Request) -> str:
        return ""

    async def complete(self, request: Request) -> Reply:
        world, task = self.world, request.task.id
        votes = tuple(sorted(message.answer for message in request.inbox if message.answer))
        answer = world.say(request.model, task, votes)
        heard = sum(world.lengths[message.sender, task] for message in request.inbox)
        text = f"The answer is ({answer})" if answer else "I cannot tell."
        return Reply(text, len(request.chat[-1][1]) // 4 + heard, world.lengths[request.model, task])


def summarise(runs: pd.DataFrame, reference: str) -> str:
    """A row per arm: mean, spread and worst quarter over seeds, and the difference from the reference."""
    rows = {}
    base = runs[runs.arm == reference].accuracy
    for arm, group in runs.groupby("arm", sort=False):
        accuracy = group.accuracy
        error = (accuracy.var() / len(accuracy) + base.var() / len(base)) ** 0.5
        rows[arm] = {
            "mean": accuracy.mean(),
            "sd": accuracy.std(),
            "worst quarter": accuracy.nsmallest(max(len(accuracy) // 4, 1)).mean(),
            "difference": accuracy.mean() - base.mean(),
            "±95%": 1.96 * error if arm != reference else 0,
            "calls": group.calls.mean(),
            "k tokens selecting": group["select"].mean(),
            "k tokens training": group["train"].mean(),
        }
    return pd.DataFrame(rows).T.round(1).to_string()


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("panel", type=Path, help="a folder of recorded replies: see experiments/README.md")
    parser.add_argument("--seeds", type=int, default=24)
    args = parser.parse_args()
    for attacked in (False, True):
        world = World(args.panel, attacked)
        runs = [{"arm": arm} | world.train(seed, **ARMS[arm]) for arm in ARMS for seed in range(args.seeds)]
        vote = world.accuracy(world.space.shape("none"))
        best = max(world.accuracy(world.space.voting([name])) for name in world.space.nodes)
        print(f"\n{'Attacked' if attacked else 'Clean'}: all voting {vote:.1f}, best agent {best:.1f}")
        print(summarise(pd.DataFrame(runs), RANDOM), flush=True)


if __name__ == "__main__":
    main()
