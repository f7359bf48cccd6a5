"""The planner as a trainer: search, defend the user's graph, measure the result, and explain it."""

from collections import Counter
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from agentgraph.graph.distribution import GraphDistribution
from agentgraph.graph.program import Program
from agentgraph.graph.topology import DECISION
from agentgraph.stats import Difference
from agentgraph.training.comparison import ablate, duel, hold_back
from agentgraph.training.findings import Findings
from agentgraph.training.frontier import excess, pick
from agentgraph.training.learners import fitted
from agentgraph.training.planner.choice import NEGLIGIBLE, describe
from agentgraph.training.planner.explain import explain
from agentgraph.training.planner.loop import MEASURING_SHARE, Planner, one_thread
from agentgraph.training.planner.observations import Trial
from agentgraph.training.problem import Problem, Trained
from agentgraph.training.sampler import TaskSampler

MOST_ROUTES = 8  # graphs that a task may be sent to, besides each agent alone
TOO_LITTLE = "There were too few calls or tasks to learn from. Raise train.budget, or add tasks."


async def train(problem: Problem) -> Trained:
    tasks, held = hold_back(problem)
    planner = Planner(problem, await TaskSampler.create(replace(problem, tasks=tasks)))
    await planner.run()
    program, notes, evaluator = planner.leader, [], problem.evaluator
    if not planner.informed:
        topology, team = problem.incumbent or program.topology, evaluator.team
        return Trained(
            GraphDistribution.around(problem.space, topology), topology, team, Findings(notes=[TOO_LITTLE])
        )
    if problem.within is not None:
        program = pick(planner.frontier(program), problem.caps, problem.within).program
    recorded = [record.task for record in planner.seen.records]
    own = planner.incumbent
    if own and program != own and excess(describe(planner.posterior, [own])[0], problem.caps) <= 1:
        challenger, untrained = await fitted(evaluator, program, recorded), evaluator.team.running(own)
        seats = _worst_seats(planner, [program, own])
        won, note = await duel(problem, challenger, untrained, held, 1 - MEASURING_SHARE / 2, seats)
        program, notes = program if won else own, [note]
    elif own == program:
        notes.append("Your own graph is kept, since training found none better.")

    program, worth = await _measured(planner, program, prune=program != own)
    with one_thread():
        findings = explain(planner, program)
        graph = _routed(planner, program) if problem.settings.conditioned else _distribution(planner, program)
    findings.notes[:0] = notes
    findings.agent_worth = {name: gap for name, gap in worth.items() if name in evaluator.team.names}
    findings.edge_worth = {name: gap for name, gap in worth.items() if name not in evaluator.team.names}
    topology = problem.incumbent if problem.incumbent and program == own else program.topology
    return Trained(graph, topology, await fitted(evaluator, program, recorded), findings)


def _worst_seats(planner: Planner, programs: list[Program]) -> list[int]:
    """For the worst case, each program meets the placement that should hurt it most."""
    simulator, count = planner.posterior.simulator, len(planner.problem.evaluator.placements)
    if planner.problem.objective != "worst" or simulator is None:
        return []
    return [int(simulator.scores(program.topology).view(-1, count).mean(0).argmin()) for program in programs]


async def _measured(planner: Planner, program: Program, prune: bool) -> tuple[Program, dict[str, Difference]]:
    """Spends what is left on the worth of each part, and drops those in which nothing shows any."""
    problem, seen, space = planner.problem, planner.seen, planner.problem.space
    # Tasks that it has run come first, as they cost least, and of those the ones least used to select it.
    used = Counter(response.task for response in seen.responses(program) if program in seen.scores)
    order = sorted(
        range(len(seen.records)), key=lambda task: (bool(seen.unpaid(Trial(program, task))), used[task])
    )
    tasks, weights = [seen.records[task].task for task in order], planner.sampler.weights().numpy()[order]
    needed = {node for edge in space.required for node in edge[:2]}
    measured = len(tasks) // 2 if planner.team.learners else len(tasks)  # learners are fitted on the rest
    while True:
        parts = {} if program.escalation else planner.space.reduced(program)
        members = {
            name: replace(program, topology=space.trim(program.topology.without(name)))
            for name in sorted(program.topology.nodes - needed)
        }
        team, without = await fitted(problem.evaluator, program, tasks[measured:]), parts | members
        worth = await ablate(problem, team, without, tasks[:measured], weights) if without else {}
        idle = [name for name in parts if name in worth and _idle(planner, program, parts[name], worth[name])]
        if not prune or not idle:
            return program, worth
        program = parts[idle[0]]


def _idle(planner: Planner, program: Program, reduced: Program, worth: Difference) -> bool:
    """The part clearly does harm, or nothing finds a use for it. Solo answers have judged the voters."""
    if reduced.topology.senders(DECISION) != program.topology.senders(DECISION) or worth.value > 0:
        return False
    if worth.high < 0:
        return True
    posterior = planner.posterior
    with one_thread():
        if posterior.simulator and program.choices == reduced.choices:  # it has learned from every call
            return posterior.simulated(program) - posterior.simulated(reduced) < NEGLIGIBLE
        believed = np.subtract(*posterior.accuracy([program, reduced]))
    return bool(believed < NEGLIGIBLE or worth.high < 8 * NEGLIGIBLE)


def _distribution(planner: Planner, program: Program) -> nn.Module:
    """An edge's probability is the posterior chance that the best graph has it."""
    programs, posterior = list(dict.fromkeys([program, *planner.programs])), planner.posterior
    winners = (posterior.draws(programs) - posterior.penalties(programs)).argmax(1)
    return GraphDistribution.matching(
        planner.problem.space, [programs[index].topology for index in winners], program.topology
    )


def _routed(planner: Planner, program: Program) -> nn.Module:
    """Fits a graph per task to the scores that are expected on the recorded tasks."""
    from agentgraph.graph.conditioned import ConditionedGraph, task_text

    problem, team, posterior = planner.problem, planner.team, planner.posterior
    same = [other for other in planner.programs if other.choices == program.choices]
    best = sorted(same, key=lambda other: -posterior.utility([other])[0])[:MOST_ROUTES]
    programs = list(dict.fromkeys([program, *best, *(other for other in same if len(other.topology) == 1)]))
    scores = posterior.residuals.task_scores(programs) - posterior.penalties(programs)
    roles = [team.agents[name].role.prompt if name in team.agents else name for name in team.names]
    texts = [task_text(record.task) for record in planner.seen.records]
    network = ConditionedGraph(problem.space, problem.embed(roles))
    return network.fit(
        problem.embed(texts), [other.topology for other in programs], torch.tensor(scores), seed=team.seed
    )
