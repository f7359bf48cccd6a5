"""Measures cost on unlabelled tasks. It turns on who agrees, which a few labelled ones show only roughly."""

from dataclasses import replace

from agentgraph.graph.distribution import GraphDistribution
from agentgraph.training.comparison import costs, unscored
from agentgraph.training.frontier import excess, pick
from agentgraph.training.learners import fitted
from agentgraph.training.problem import Problem, Trained
from agentgraph.training.settings import PerTask

FEWEST, ENOUGH = 30, 100  # tasks for a measurement to replace the estimate. In between, as many as it had


async def costed(problem: Problem, trained: Trained) -> Trained:
    """Spends what training left on the chosen program's cost, and picks again while that is over a cap."""
    findings, team, measured = trained.findings, trained.team, set()
    if not (team.conditions or problem.caps != PerTask()) or problem.settings.conditioned:
        return trained
    while (point := findings.chosen) and point.program not in measured:
        measured.add(point.program)
        if point.program != team.program:
            team = await fitted(problem.evaluator, point.program, problem.tasks)
        rows = await unscored(problem, [team])
        if len(rows) < min(max(len(problem.tasks), FEWEST), ENOUGH):
            break
        findings.chosen = real = point.model_copy(update=costs([outcome for (outcome,) in rows]))
        findings.frontier = [*(other for other in findings.frontier if other.program != real.program), real]
        findings.frontier.sort(key=lambda other: other.cost)
        if excess(real, problem.caps) > 1:
            findings.chosen = pick(findings.frontier, problem.caps, problem.within or 0)
    if team is trained.team:
        return trained
    findings.agent_worth, findings.edge_worth = {}, {}  # they were those of another program
    findings.notes.append(
        "Training's first choice exceeded max_per_task on the unlabelled tasks, and was replaced."
    )
    topology = team.program.topology
    return replace(
        trained, graph=GraphDistribution.around(problem.space, topology), topology=topology, team=team
    )
