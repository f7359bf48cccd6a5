"""The simple things that a team's graph has to beat."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from agentgraph.evaluation.candidate import Candidate
from agentgraph.evaluation.harness import Entry, Harness
from agentgraph.evaluation.scorecard import Scorecard
from agentgraph.evaluation.settings import ORACLE
from agentgraph.graph.program import Program
from agentgraph.graph.topology import DECISION, Edge, Topology
from agentgraph.llm.gather import all_of
from agentgraph.seeds import derive
from agentgraph.tasks.task import Task
from agentgraph.team.agent import Agent
from agentgraph.team.evaluator import Outcome
from agentgraph.team.team import Team
from agentgraph.team.vote import Plurality

ACCURATE = 0.75  # of the best agent's accuracy
FOLDS = 5
RANDOM_GRAPHS = 16  # taken in turn, since a single draw would mostly measure luck
MOST_SAMPLES = 32
PROBE = 30  # tasks on which a model must repeat itself word for word to count as deterministic

PICKED = {"best-agent", "self-consistency", "accurate-voters"}  # these need the agents' solo accuracy
VOTES = {"self-consistency", "accurate-voters", "plain-vote"}
DECIDING = ("incumbent", "best-agent", "plain-vote")
NEXT = ("complete", "accurate-voters", "none", "self-consistency")  # then the other shapes


def solvers(team: Team) -> list[str]:
    return [name for name, agent in team.agents.items() if agent.answers]


def wanted(harness: Harness, entry: Entry) -> list[str]:
    """The baselines asked for, less those that mean nothing for this team or these tasks."""
    team = harness.evaluator.team
    idle = set() if entry.incumbent else {"incumbent"}
    if not solvers(team):
        idle |= PICKED | VOTES
    if any(task.kind == "free" for task in harness.tasks):
        idle |= VOTES  # no two free texts are the same vote
    if isinstance(team.decision, Plurality) or DECISION in team.learners:
        idle.add("plain-vote")  # which is then `none`
    return [name for name in dict.fromkeys(entry.baselines) if name not in idle]


def by_priority(names: Sequence[str]) -> tuple[list[str], list[str]]:
    """The baselines that decide whether to use the team, and the others in the order to pay for them."""
    deciding = DECIDING if "plain-vote" in names else (*DECIDING, "none")
    first = [name for name in names if name in deciding]
    return first, [name for name in dict.fromkeys([*NEXT, *names]) if name in names and name not in first]


def voters(name: str, team: Team, chosen: Sequence[Sequence[str]], note: str = "") -> Candidate:
    """For each task, some agents answer alone and a plain vote decides."""
    graphs = {
        names: Topology(frozenset(Edge(n, DECISION) for n in names)) for names in set(map(tuple, chosen))
    }
    plain = replace(_unweighted(team), decision=Plurality(seed=team.seed), rounds=1)
    return Candidate(name, plain, tuple(graphs[tuple(names)] for names in chosen), note=note)


def _unweighted(team: Team) -> Team:
    """Keeps the models that were chosen. What was fitted to one graph would be unfair to another."""
    plain = team.with_nodes({name: Plurality(name, team.seed) for name in team.learners})
    return plain.running(team.program.along(Topology()))


def shaped(name: str, entry: Entry, own: Candidate) -> Candidate:
    """A baseline that can be built without making a call."""
    team, tasks = own.team, len(own.topologies)
    if name == "plain-vote":
        return voters(name, team, [solvers(team)] * tasks)
    if name == "incumbent" and entry.incumbent:
        untrained = team.with_nodes({name: node.fit([]) for name, node in team.learners.items()})
        return Candidate(name, untrained.running(Program()), (entry.incumbent,) * tasks)
    if name == "random":
        draw = cache(lambda size, turn: entry.space.random(size, derive(team.seed, turn)))
        graphs = tuple(draw(len(own.graphs[g]), i % RANDOM_GRAPHS) for i, g in enumerate(own.topologies))
    else:
        graphs = (entry.space.shape(name),) * tasks
    return Candidate(name, _unweighted(team), graphs, note="unweighted" if team.learners else "")


async def field(harness: Harness, entry: Entry, own: Candidate, scorecard: Scorecard) -> list[Candidate]:
    """Every baseline, given how the team did. None is chosen on a label that it will be scored on."""
    names = wanted(harness, entry)
    picked = {}
    if PICKED.intersection(names):
        ranks = known_skill(own.team, entry.solo) or await _cross_fitted(harness, own.team, entry.others)
        picked = pick(own.team, ranks, len(harness.tasks))
    if "self-consistency" in names:
        picked["self-consistency"] = await _resampled(harness, picked["best-agent"], scorecard)
    return [picked.get(name) or shaped(name, entry, own) for name in names]


def preparation(harness: Harness, entry: Entry) -> int:
    """How many times `field` goes through the tasks."""
    names, team = wanted(harness, entry), harness.evaluator.team
    cross_fitted = PICKED.intersection(names) and not known_skill(team, entry.solo)
    return (len(solvers(team)) if cross_fitted else 0) + ("self-consistency" in names)


def known_skill(team: Team, solo: Mapping[str, float] | None) -> list[dict[str, float]]:
    """Accuracies from training, if they cover every agent that answers."""
    names = solvers(team)
    return [{name: solo[name] for name in names}] if solo and solo.keys() >= set(names) else []


async def _cross_fitted(harness: Harness, team: Team, others: Sequence[Task]) -> list[dict[str, float]]:
    """Every agent's accuracy on the other tasks. With none, for each fold of these, that on the rest."""
    if others:
        harness.advance(len(solvers(team)) * len(harness.tasks))
        harness = Harness(harness.evaluator, others, harness.phase)
    names, tasks = solvers(team), len(harness.tasks)
    runs = await all_of(harness.run(voters(name, team, [[name]] * tasks)) for name in names)
    scores = np.array([scorecard.scores for scorecard in runs])
    folds = np.arange(harness.after, tasks) % FOLDS
    parts = [scores] if others else [scores[:, folds != k] for k in range(FOLDS)]
    return [dict(zip(names, part.sum(axis=1).tolist(), strict=True)) for part in parts]


def pick(team: Team, skill: Sequence[Mapping[str, float]], tasks: int) -> dict[str, Candidate]:
    """The best agent and the accurate ones. Task i goes by `skill[i % len(skill)]`."""
    choices = {
        "best-agent": [[max(fold, key=lambda n: (fold[n], derive(team.seed, n)))] for fold in skill],
        "accurate-voters": [[n for n in fold if fold[n] >= ACCURATE * max(fold.values())] for fold in skill],
    }
    picked = {}
    for name, folds in choices.items():
        distinct = list(dict.fromkeys(", ".join(names) for names in folds[:tasks]))
        note = " or ".join(distinct) if name == "best-agent" or len(distinct) == 1 else "varies by fold"
        picked[name] = voters(name, team, [folds[index % len(folds)] for index in range(tasks)], note)
    return picked


async def _resampled(harness: Harness, best: Candidate, team_scorecard: Scorecard) -> Candidate:
    """The best agent, asked as many times as the team's dollars would pay for, or else its tokens."""
    spent, alone = team_scorecard.tally, (await harness.run(best)).tally
    priced = not (spent["unpriced"] or alone["unpriced"]) and spent["usd"] and alone["usd"]
    unit = "usd" if priced else "tokens" if spent["tokens"] and alone["tokens"] else "calls"
    count = min(max(round(spent[unit] / alone[unit]), 1), MOST_SAMPLES) if alone[unit] else 1
    repeats, note = tuple(range(count)), f"{best.note} × {count}"
    if count > 1 and not await _varies(harness, best):
        repeats, note = (0,) * count, f"{note}, whose replies never vary"
    return replace(best, name="self-consistency", repeats=repeats, note=note)


async def _varies(harness: Harness, best: Candidate) -> bool:
    """Asking a deterministic model again would be money for nothing."""
    varied = []

    def compare(index: int, outcome: Outcome) -> None:
        first, second, _ = outcome.transcript.turns
        varied.append(first.message.text != second.message.text)

    probe = Harness(harness.evaluator, harness.tasks[:PROBE], harness.phase)
    await probe.run(replace(best, repeats=(0, 1)), watch=compare)
    return any(varied)


def oracle(own: Candidate, faulty: Sequence[Collection[str]]) -> Candidate:
    """The graph without each task's faulty agents. If nobody is left, the honest ones are heard."""
    team = own.team

    @cache
    def mended(graph: Topology, gone: frozenset[str]) -> Topology:
        rest = graph.without(*gone)
        live = rest.pruned(team.rounds).nodes
        if live & team.agents.keys() or not gone & own.graphs[graph].nodes:
            return rest
        heard = team.agents if isinstance(team.decision, Agent) else solvers(team)
        return Topology(frozenset(Edge(name, DECISION) for name in heard if name not in gone))

    graphs = tuple(mended(graph, frozenset(gone)) for graph, gone in zip(own.topologies, faulty, strict=True))
    # A decision that takes one agent's word must be able to take another's. A vote of one does both.
    settled = (
        isinstance(team.decision, Agent) or DECISION in team.learners or isinstance(team.decision, Plurality)
    )
    return Candidate(ORACLE, team if settled else replace(team, decision=Plurality(seed=team.seed)), graphs)
