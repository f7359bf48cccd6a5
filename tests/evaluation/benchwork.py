"""Small teams whose behaviour is known exactly."""

from collections import Counter

from agentgraph.evaluation.harness import Entry
from agentgraph.graph.topology import Topology
from agentgraph.llm.caller import Caller
from agentgraph.llm.model import Model
from agentgraph.llm.request import Reply
from agentgraph.seeds import rng
from agentgraph.tasks.task import Task
from agentgraph.team.agent import Agent
from agentgraph.team.evaluator import Evaluator
from agentgraph.team.roles import Role
from agentgraph.team.team import Team

SOLVER = Role(name="solver", prompt="Solve it.")


def gold(task):
    return "ABCD"[int(task.id) % 4]


def quiz(count):
    choices = ("north", "east", "south", "west")
    return [Task(f"Way {n}?", str(n), None, choices, "ABCD"[n % 4], kind="choice") for n in range(count)]


class Player(Model):
    """Right on a share `skill` of tasks. A follower repeats its inbox's commonest answer."""

    def __init__(self, skill=1.0, follows=False, sampled=False, instead=lambda request: None):
        self.skill, self.follows, self.sampled, self.instead, self.calls = skill, follows, sampled, instead, 0

    def identity(self, request):
        return ""

    async def complete(self, request):
        self.calls += 1
        assert request.task.answer is None
        if reply := self.instead(request):
            return reply
        draw = rng(request.model, request.task.id, request.sample[1] if self.sampled else 0)
        right = gold(request.task)
        answer = right if draw.random() < self.skill else draw.choice([c for c in "ABCD" if c != right])
        if self.follows and (votes := Counter(m.answer for m in request.inbox if m.answer)):
            answer = votes.most_common(1)[0][0]
        return Reply(f"The answer is ({answer}).", 90, 10)


def lab_of(players, roles=None, placements=({},), **team):
    """One agent for each player, named after it. A player named `decision` is the judge."""
    agents = {name: Agent(name, (roles or {}).get(name, SOLVER), name) for name in players}
    if "decision" in agents:
        team["decision"] = agents.pop("decision")
    return Evaluator(Team(list(agents.values()), **team), Caller(players), placements=placements)


def entry_of(evaluator, graph="none", **options):
    space = evaluator.team.space()
    return Entry(space.shape(graph) if isinstance(graph, str) else Topology.of(graph), space, **options)


def calls(evaluator):
    return sum(model.calls for model in evaluator.runner.models.values())
