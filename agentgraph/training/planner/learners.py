"""Fits a graph's learners from calls that training has mostly paid for already."""

from collections.abc import Sequence
from dataclasses import replace

from agentgraph.graph.topology import DECISION, Edge, Topology
from agentgraph.tasks.task import Task
from agentgraph.team.evaluator import Evaluator
from agentgraph.team.executor import play
from agentgraph.team.team import Team
from agentgraph.team.vote import Plurality


async def fit_on(evaluator: Evaluator, topology: Topology, tasks: Sequence[Task]) -> Team:
    """Upstream learners first, so that each is fitted on what it will really hear."""
    team = evaluator.team
    for name in (*topology.order, DECISION):
        if name not in team.learners or not tasks:
            continue
        # The graph up to this learner, so that nothing downstream of it is called.
        edges = topology.without(DECISION).edges | {Edge(name, DECISION)}
        upstream = topology if name == DECISION else Topology(edges)
        heard = team if name == DECISION else replace(team, decision=Plurality())
        plays = [play(heard, evaluator.rollout(upstream, task)) for task in tasks]
        transcripts = await evaluator.runner.run_all(plays, "train")
        examples = [(t.task, t.last_turns()[name].inbox) for t in transcripts if t]
        if examples:
            team = team.with_nodes({name: team.learners[name].fit(examples)})
    return team
