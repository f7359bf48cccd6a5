"""Fits a program's learning nodes from calls that training has mostly paid for already."""

from collections.abc import Sequence
from dataclasses import replace

from agentgraph.graph.program import Program
from agentgraph.graph.topology import DECISION, Edge, Topology
from agentgraph.tasks.task import Task
from agentgraph.team.evaluator import Evaluator
from agentgraph.team.executor import play
from agentgraph.team.team import Team
from agentgraph.team.vote import Plurality
from agentgraph.training.problem import Problem

FITTING_TASKS = 12  # in each half, while programs are being compared


async def fitted(evaluator: Evaluator, program: Program, tasks: Sequence[Task]) -> Team:
    """The team running that program. Upstream learners go first, so each is fitted on what it will hear."""
    team, topology = evaluator.team.running(program), program.topology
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


class CrossFitted:
    """A team for each program and task, whose learners were fitted without that task's label."""

    def __init__(self, problem: Problem, pool: Sequence[Task]) -> None:
        self._evaluator = problem.evaluator
        self._halves = pool[: 2 * FITTING_TASKS : 2], pool[1 : 2 * FITTING_TASKS : 2]
        self._teams: dict[tuple[Program, bool], Team] = {}

    async def team(self, program: Program, task: Task) -> Team:
        half = bool(self._evaluator.team.learners) and task in self._halves[0]
        if (program, half) not in self._teams:
            self._teams[program, half] = await fitted(self._evaluator, program, self._halves[half])
        return self._teams[program, half]
