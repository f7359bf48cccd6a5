"""The planner as a trainer."""

from agentgraph.graph.distribution import GraphDistribution
from agentgraph.training.findings import Findings
from agentgraph.training.planner.learners import fit_on
from agentgraph.training.planner.loop import Planner
from agentgraph.training.planner.sampler import TaskSampler
from agentgraph.training.problem import Problem, Trained


async def train(problem: Problem) -> Trained:
    planner = Planner(problem, await TaskSampler.create(problem))
    await planner.run()
    team = await fit_on(problem.lab, planner.leader, [record.task for record in planner.evidence.records])
    findings = Findings(curve=planner.curve, chosen_tasks=planner.sampler.chosen())
    return Trained(GraphDistribution.around(problem.space, planner.leader), planner.leader, team, findings)
