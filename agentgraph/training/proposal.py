"""Takes what REINFORCE or a plug-in proposes, fits its learners, and tests it against the user's graph."""

from collections import Counter
from dataclasses import replace

import numpy as np

from agentgraph.errors import InputError
from agentgraph.graph.distribution import GraphDistribution
from agentgraph.graph.program import Program
from agentgraph.graph.topology import DECISION, Topology
from agentgraph.team.team import Team
from agentgraph.training.comparison import duel, hold_back, side_by_side
from agentgraph.training.findings import Findings
from agentgraph.training.learners import fitted
from agentgraph.training.problem import Problem, Trained, Trainer
from agentgraph.training.reward import as_program

FITTING_SHARE, DUEL_SHARE = 0.15, 0.25  # of the budget, kept where there are learners or an incumbent


async def supervise(trainer: Trainer, problem: Problem) -> Trained:
    """The trainer sees neither the tasks nor the budget that are kept for the duel."""
    (tasks, held), evaluator, space = hold_back(problem), problem.evaluator, problem.space
    share = 1 - DUEL_SHARE * bool(held)
    with problem.spending(share - FITTING_SHARE * bool(evaluator.team.learners)):
        graph, program, findings = _read(problem, await trainer(replace(problem, tasks=tasks)))
    asked = Counter(request.task for request in problem.budget.paid)
    seen = sorted((task for task in tasks if asked[task.blind()]), key=lambda task: -asked[task.blind()])
    with problem.spending(share):
        team = await fitted(evaluator, program, seen or tasks)
    if problem.incumbent is None:
        return Trained(graph, program.topology, team, findings)

    own = evaluator.team.running(Program(space.trim(problem.incumbent)))
    if program == own.program:
        findings.notes.append("Your own graph is kept, since training found none better.")
        return Trained(graph, problem.incumbent, team, findings)
    seats = await _worst_seats(replace(problem, tasks=seen), [team, own], (2 * share + 1) / 3)
    won, note = await duel(problem, team, own, held, 1 - FITTING_SHARE / 2 * bool(own.learners), seats)
    findings.notes.append(note)
    if won:
        return Trained(graph, program.topology, team, findings)
    kept = await fitted(evaluator, own.program, [*held, *seen])
    return Trained(GraphDistribution.around(space, problem.incumbent), problem.incumbent, kept, findings)


def _read(problem: Problem, found: object) -> tuple[GraphDistribution, Program, Findings]:
    graph, findings = found if isinstance(found, tuple) and len(found) == 2 else (found, Findings())
    if not isinstance(graph, GraphDistribution | Topology | Program) or not isinstance(findings, Findings):
        raise InputError(
            "A trainer must return a GraphDistribution, a Topology or a Program, alone or with its Findings. "
            f"This one returned {type(found).__name__}."
        )
    program = as_program(problem, graph.mode() if isinstance(graph, GraphDistribution) else graph)
    if not program.topology.senders(DECISION):
        raise InputError(f"The trainer's graph needs an edge into the decision. It has: {program.topology}.")
    saved = GraphDistribution.around(problem.space, program.topology)
    if isinstance(graph, GraphDistribution) and graph.space == problem.space:  # it may be of a subclass
        saved.load_state_dict({"logits": graph.logits, "scores": graph.scores})
    return saved, program, findings


async def _worst_seats(problem: Problem, teams: list[Team], until: float) -> list[int]:
    """For the worst case, the placement that hurts each team most on the training tasks."""
    count = len(problem.evaluator.placements)
    if problem.objective != "worst" or count == 1:
        return []
    seats = [seat for seat in range(count) for _ in teams]
    rows = await side_by_side(problem, teams * count, problem.tasks, until, seats)
    scores = np.array([[outcome.score for outcome in row] for row in rows]).reshape(-1, count, len(teams))
    return list(scores.sum(0).argmin(0)) if rows else []
