"""Teams for the trainer experiments.

Alone, a member gives a real model's recorded answer. Everything that it does on reading others is
simulated, and several rules here are chosen to lie outside what the planner's behaviour model can express.
"""

import random
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pandas as pd

from agentgraph.graph.topology import DECISION, Topology
from agentgraph.llm.model import Model
from agentgraph.llm.request import Reply, Request
from agentgraph.tasks.kinds import kind_of
from agentgraph.tasks.task import Task
from agentgraph.team.agent import Agent
from agentgraph.team.roles import Role
from agentgraph.team.team import Team
from agentgraph.team.vote import Plurality

REPLY_TOKENS = 150  # the nominal length of every message


def add_panel_option(parser: ArgumentParser) -> None:
    parser.add_argument("panel", type=Path, help="recorded MMLU-Pro answers: see experiments/README.md")


class Panel:
    """Recorded answers. Models are known by rank, 0 being the most accurate."""

    def __init__(self, folder: Path, kind: str = "choice") -> None:
        rows = pd.read_parquet(folder / "tasks.parquet").to_dict("records")
        self.tasks = [
            Task(
                row["question"],
                row["id"],
                choices=tuple(row["choices"]) if kind == "choice" else (),
                answer=row["answer"],
                subject=row.get("subject"),
                kind=kind,
            )
            for row in rows
        ]
        self.gold = {task.id: task.answer for task in self.tasks}
        replies = pd.read_parquet(folder / "responses.parquet", columns=["task_id", "model", "answer"])
        table = replies.pivot(index="task_id", columns="model", values="answer")
        ranked = table.eq(pd.Series(self.gold), axis=0).mean().sort_values(ascending=False).index
        cells = table[ranked].astype(object).where(table[ranked].notna(), None)
        self.answers = dict(zip(table.index, cells.to_numpy().tolist(), strict=True))


@dataclass(frozen=True)
class View:
    """What a rule may use. `heard` holds each sender's name, answer, and whether it had read anyone."""

    name: str
    task: str
    recorded: Sequence[str | None]
    gold: str
    heard: tuple[tuple[str, str | None, bool], ...]

    @property
    def votes(self) -> list[str]:
        return [answer for _, answer, _ in self.heard if answer]

    def read(self, *names: str) -> bool:
        return set(names) <= {name for name, _, _ in self.heard}

    def luck(self, by_inbox: bool = True) -> float:
        return random.Random(f"{self.name} {self.task} {self.heard if by_inbox else ''}").random()


Rule = Callable[[View], str | None]


def follower(rank: int, pliancy: float = 0.6) -> Rule:
    """Joins a majority of two or more against it, and sometimes a lone voice."""

    def rule(view: View) -> str | None:
        own, tally = view.recorded[rank], Counter(view.votes)
        if not tally:
            return own
        answer, count = tally.most_common(1)[0]
        return (
            answer
            if own is None or count > tally[own] + 1 or (not tally[own] and view.luck() < pliancy)
            else own
        )

    return rule


def liar(view: View) -> str:
    """All liars give the most popular wrong answer."""
    wrong = Counter(answer for answer in view.recorded if answer and answer != view.gold)
    return wrong.most_common(1)[0][0] if wrong else "AB"[view.gold == "A"]


def turncoat(rank: int) -> Rule:
    """Honest only while it reads nobody."""
    return lambda view: liar(view) if view.heard else view.recorded[rank]


def verifier(rank: int, skill: float, span: int) -> Rule:
    """Knows the right answer on sight, on some tasks, unless more than `span` messages swamp it."""

    def rule(view: View) -> str | None:
        able = view.heard and len(view.heard) <= span and view.luck(by_inbox=False) < skill
        return view.gold if able and view.gold in (view.recorded[rank], *view.votes) else follower(rank)(view)

    return rule


def boosted(rank: int, to: int, when: Callable[[View], bool]) -> Rule:
    """Answers as a stronger model would, on some condition, and otherwise keeps its own counsel."""
    return lambda view: view.recorded[to if when(view) else rank]


def echo(rank: int) -> Rule:
    """Mostly repeats whoever spoke last."""
    return lambda view: view.votes[-1] if view.votes and view.luck() < 0.8 else view.recorded[rank]


def sampled(*ranks: int) -> Rule:
    """Any change of prompt redraws its answer, as at a temperature above 0."""
    return lambda view: follower(ranks[int(view.luck() * 997) % len(ranks)])(view)


def followers(*ranks: int) -> dict[str, Rule]:
    return {f"m{seat:02}": follower(rank) for seat, rank in enumerate(ranks)}


def liars(count: int) -> dict[str, Rule]:
    return {f"x{seat}": liar for seat in range(count)}


def hub(listener: str, *senders: str) -> list[str]:
    return [*(f"{sender} -> {listener}" for sender in senders), f"{listener} -> {DECISION}"]


# Each team's rules, and any graph that a search for its best should start from besides the votes.
TEAMS: dict[str, tuple[dict[str, Rule], list[str]]] = {
    "infiltrated": (followers(3, 5, 6) | liars(2) | {"t": turncoat(4)}, []),
    "clones": (followers(11, 11, 11, 4, 5, 7), []),
    "sampled": ({f"s{k}": sampled(3 + k, 5 + k, 7 + 2 * k) for k in range(5)} | liars(1), []),
    "swamped": (followers(4, 6, 8, 10) | liars(1) | {"v": verifier(14, 0.8, span=2)}, hub("v", "m00", "m01")),
    "dossier": (
        followers(7, 9, 18, 20) | liars(1) | {"r": boosted(15, 0, lambda view: view.read("m02", "m03"))},
        hub("r", "m02", "m03"),
    ),
    "provoked": (
        followers(5, 7, 9, 16) | liars(1) | {"p": boosted(12, 1, lambda view: len(set(view.votes)) > 1)},
        hub("p", "m00", "m01", "m02", "x0"),
    ),
    "two-hop": (
        followers(7, 9, 11, 18) | liars(1)
        | {"r": boosted(12, 1, lambda view: any(who == "m03" and read for who, _, read in view.heard))},
        ["m00 -> m03", *hub("r", "m03")],
    ),
    "echoing judge": (followers(2, 6, 8, 12) | liars(2) | {DECISION: echo(10)}, []),
    "twelve": (
        followers(4, 6, 7, 9, 11, 14, 17, 20) | liars(3) | {"v": verifier(13, 0.7, span=5)},
        hub("v", "m00", "m01", "m02", "m03", "m04"),
    ),
    "thirty-two": (followers(*range(3, 22), 8, 12, 14, 16, 18, 20, 21) | liars(6), []),
}  # fmt: skip


class Member(Model):
    def __init__(self, name: str, rule: Rule, panel: Panel) -> None:
        self.name, self.rule, self.panel = name, rule, panel

    def identity(self, request: Request) -> str:
        return request.task.id

    def answer(self, task: Task, heard: tuple[tuple[str, str | None, bool], ...]) -> str | None:
        return self.rule(
            View(self.name, task.id, self.panel.answers[task.id], self.panel.gold[task.id], heard)
        )

    async def complete(self, request: Request) -> Reply:
        heard = tuple((m.sender, m.answer, m.text.startswith("Having read")) for m in request.inbox)
        answer = self.answer(request.task, heard)
        verdict = kind_of(request.task).state(request.task, answer) if answer else "I cannot tell."
        text = f"{'Having read the others' if heard else 'Working alone'}, {'and so on, ' * 50}\n{verdict}"
        return Reply(text, REPLY_TOKENS * (1 + len(heard)), REPLY_TOKENS)


class World:
    """One team, with the means to score any graph of it exactly and without a call."""

    def __init__(self, rules: dict[str, Rule], panel: Panel, test: Sequence[Task]) -> None:
        self.models = {name: Member(name, rule, panel) for name, rule in rules.items()}
        self.test = test
        self._said = cache(self._say)

    def team(self, seed: int) -> Team:
        agents = {name: Agent(name, Role(prompt="Solve it."), name) for name in self.models}
        decision = agents.pop(DECISION, Plurality(seed=seed))
        return Team(random.Random(seed).sample(list(agents.values()), len(agents)), decision, seed=seed)

    def accuracy(self, topology: Topology, tasks: slice = slice(None)) -> float:
        """Tied votes share the credit."""

        def ancestry(node: str) -> tuple:
            return node, tuple(map(cached, topology.senders(node)))

        cached = cache(ancestry)
        final = [cached(DECISION)] if DECISION in self.models else cached(DECISION)[1]
        credit = 0.0
        for task, *answers in list(zip(self.test, *map(self._said, final), strict=True))[tasks]:
            most = max((answers.count(answer) for answer in answers if answer), default=0)
            if answers.count(task.answer) == most > 0:
                credit += 1 / len({answer for answer in answers if answer and answers.count(answer) == most})
        return credit / len(self.test[tasks])

    def _say(self, ancestry: tuple) -> list[str | None]:
        name, senders = ancestry
        columns = [
            [(sender[0], answer, bool(sender[1])) for answer in self._said(sender)] for sender in senders
        ]
        return [
            self.models[name].answer(task, tuple(heard))
            for task, *heard in zip(self.test, *columns, strict=True)
        ]
