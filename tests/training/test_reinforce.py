from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pytest
from pydantic import ValidationError

from agentgraph.graph.program import Program
from agentgraph.graph.topology import DECISION, Edge, Topology
from agentgraph.llm.budget import Budget
from agentgraph.llm.caller import Caller
from agentgraph.llm.model import Model
from agentgraph.llm.request import Reply
from agentgraph.llm.settings import Caps
from agentgraph.llm.steps import done
from agentgraph.llm.store import Store
from agentgraph.seeds import rng
from agentgraph.tasks.task import Task
from agentgraph.team.agent import Agent
from agentgraph.team.attack import load_attack
from agentgraph.team.evaluator import Evaluator
from agentgraph.team.roles import Role
from agentgraph.team.team import Team
from agentgraph.team.vote import Plurality, announce
from agentgraph.training.comparison import duel, hold_back
from agentgraph.training.problem import Problem
from agentgraph.training.proposal import supervise
from agentgraph.training.ranking import rank
from agentgraph.training.reinforce import propose
from agentgraph.training.settings import TrainSettings

train = partial(supervise, propose)
TASKS = [Task(f"Question {n}", str(n), choices=tuple("wxyz"), answer="A", kind="choice") for n in range(400)]


class Scripted(Model):
    """`right(task, inbox)` says whether it answers correctly, or None for a failed call."""

    max_tokens = 10

    def __init__(self, right):
        self.right, self.calls = right, 0

    def identity(self, request):
        return ""

    async def complete(self, request):
        self.calls += 1
        if (right := self.right(request.task, request.inbox)) is None:
            return Reply("", 0, 0, failure="overflow")
        return Reply(f"The answer is ({'A' if right else 'B'}).", 50 + 20 * len(request.inbox), 10)


def skill(chance, name=""):
    return lambda task, inbox: rng(name, task.id).random() < chance


def by_parity(texts):
    return np.array([[int(text.split()[1]) % 2, rng(text).random() / 9] for text in texts])


def pose(agents, calls=1200, *, decision=None, seats=(), store=None, required=(), settings=None, **fields):
    members = [Agent(name, Role(prompt="Solve."), name) for name in agents]
    team = Team(members, decision or Plurality())
    caps = calls if isinstance(calls, Caps) else Caps(calls=calls)
    budget = Budget(Caller({name: Scripted(right) for name, right in agents.items()}, store), caps)
    evaluator = Evaluator(
        team, budget, placements=[{seat: load_attack("liar")} if seat else {} for seat in seats] or [{}]
    )
    chosen = TrainSettings(**{"method": "reinforce", "select": "random"} | (settings or {}))
    return replace(Problem(evaluator, budget, team.space(required), TASKS, chosen, by_parity), **fields)


def paid(problem):
    return sum(model.calls for model in problem.budget.caller.models.values())


MIXED = {"bad": skill(0), "good": skill(0.9), "worse": skill(0)}
# The evenly numbered tasks are too easy to tell the agents apart.
HALF_EASY = {"good": skill(1), "bad": lambda task, inbox: int(task.id) % 2 == 0}


@pytest.mark.parametrize("select", ["random", "representative", "eki", "fisher"])
async def test_it_cuts_off_wrong_agents_within_budget(select):
    problem = pose(MIXED, 600, settings={"select": select})
    trained = await train(problem)
    assert trained.topology.senders(DECISION) == ("good",)
    assert trained.topology == problem.space.trim(trained.graph.mode())
    assert paid(problem) == problem.budget.spent.calls <= 600
    curve = trained.findings.curve
    assert [point.calls for point in curve] == sorted({point.calls for point in curve})
    assert (curve[-1].calls, curve[-1].edges) == (paid(problem), list(map(str, trained.topology)))


async def test_it_finds_an_edge_that_helps_and_drops_an_agent_that_only_costs():
    agents = {"reader": lambda task, inbox: any(m.sender == "source" for m in inbox), "source": skill(0)}
    assert (await train(pose(agents))).topology == Topology.of(["source -> reader", "reader -> decision"])
    thrifty = pose(dict.fromkeys("abc", skill(1)), 600, settings={"cost_weight": 0.5})
    assert len((await train(thrifty)).topology) == 1


async def test_required_edges_stay():
    trained = await train(pose(MIXED, 300, required=[Edge("worse", "good")]))
    assert Edge("worse", "good") in trained.topology.edges


@pytest.mark.parametrize("caps", [Caps(calls=0), Caps(calls=2), Caps(tokens=100)])
async def test_a_budget_too_small_for_a_step_leaves_everyone_voting(caps):
    problem = pose(MIXED, caps, settings={"select": "eki"})
    trained = await train(problem)
    assert trained.topology == trained.graph.mode() == problem.space.shape("none")
    assert "Raise train.budget" in trained.findings.notes[0]


async def test_a_run_that_only_repeats_stored_calls_ends():
    trained = await train(pose(MIXED, 1_000_000, tasks=TASKS[:3]))
    assert "stopped early" in trained.findings.notes[0]


async def test_a_larger_budget_pays_only_for_new_calls_and_the_store_changes_nothing():
    with Store() as store:
        await train(pose(MIXED, 200, store=store))
        resumed = await train(longer := pose(MIXED, 400, store=store))
    assert paid(longer) == pytest.approx(200, abs=10)
    assert resumed.findings == (await train(pose(MIXED, 400))).findings


async def test_a_failed_call_is_not_a_wrong_answer():
    agents = {"fragile": lambda task, inbox: None if int(task.id) % 4 else True, "steady": skill(0.4)}
    assert "fragile" in (await train(pose(agents))).topology.senders(DECISION)


async def test_the_users_graph_is_replaced_only_when_beaten():
    poor, best = Topology.of(["bad -> decision"]), Topology.of(["good -> decision"])
    beaten = await train(pose(MIXED, incumbent=poor))
    assert beaten.topology.senders(DECISION) == ("good",)
    assert "replaces yours" in beaten.findings.notes[-1]
    assert (await train(pose(MIXED, 300, incumbent=best))).topology == best
    untested = await train(pose(MIXED, incumbent=poor, tasks=TASKS[:3]))
    assert untested.topology == untested.graph.mode() == poor


@pytest.mark.parametrize("incumbent", [None, Topology.of(["star -> decision"])])
async def test_the_worst_case_gives_up_a_seat_that_the_mean_relies_on(incumbent):
    agents = {"star": skill(1), "plain": skill(0.4)}
    seats = ["star", *[""] * 5]
    mean = await train(pose(agents, seats=seats, incumbent=incumbent))
    worst = await train(pose(agents, seats=seats, incumbent=incumbent, objective="worst"))
    assert mean.topology.senders(DECISION) == ("star",)
    assert "plain" in worst.topology.senders(DECISION)


@dataclass(frozen=True)
class Memoriser:
    """Records how many labels it knew on each task, and whether that task's own was among them."""

    log: list
    known: frozenset = frozenset()
    name = DECISION
    answers = True

    def act(self, task, inbox, repeat):
        self.log.append((len(self.known), task.id in self.known))
        return done(announce(self.name, "vote", task, inbox, inbox[0].answer if inbox else None))

    def fit(self, examples):
        return replace(self, known=frozenset(task.id for task, _ in examples))

    def listens_to(self, task, senders):
        return senders

    def state(self):
        return {"known": sorted(self.known)}

    def restore(self, state):
        return replace(self, known=frozenset(state["known"]))


async def test_learners_are_fitted_but_never_rewarded_on_a_label_they_know():
    log = []
    trained = await train(pose(MIXED, 600, decision=Memoriser(log), tasks=TASKS[:30]))
    assert max(size for size, _ in log) > 8
    assert not any(leaked for _, leaked in log)
    assert len(trained.team.decision.known) == 30


@pytest.mark.parametrize(("select", "iterations"), [("eki", 1), ("eki-rollout", 3), ("variance", 1)])
async def test_ranking_puts_telling_tasks_first_within_its_share(select, iterations):
    problem = pose(HALF_EASY, 400, settings={"select": select, "selection": {"iterations": iterations}})
    ranked = await rank(problem)
    assert sorted(int(entry.task.id) for entry in ranked) == list(range(400))
    assert all(int(entry.task.id) % 2 and entry.utility > 0 for entry in ranked[:20])
    assert 80 < problem.budget.by_phase["select"].calls == paid(problem) <= 110


async def test_the_share_holds_under_a_cap_on_tokens():
    problem = pose(HALF_EASY, Caps(tokens=20_000), settings={"select": "eki"})
    await rank(problem)
    assert problem.budget.spent.tokens == pytest.approx(5000, rel=0.1)


async def test_set_sizes_are_followed():
    sizes = {"pool": 100, "candidates": 20, "scored": 8, "keep": 3}
    settings = {"select": "eki", "selection": sizes}
    ranked = await rank(pose(HALF_EASY, settings=settings))
    assert len(ranked) == 100
    assert sum(entry.utility is not None for entry in ranked) == 20
    assert sum("rollouts" in entry.why for entry in ranked) == 8
    trained = await train(pose(HALF_EASY, settings=settings))
    assert trained.findings.chosen_tasks == [entry.chosen() for entry in ranked[:3]]


async def test_a_given_ranking_is_used_as_it_is():
    problem = pose(MIXED, 100, settings={"select": "ranking.jsonl"}, ranking=TASKS[::-1], embed=None)
    trained = await train(problem)
    assert [task.id for task in trained.findings.chosen_tasks[:2]] == ["399", "398"]
    assert "select" not in problem.budget.by_phase


def test_settings_that_cannot_work_are_refused():
    with pytest.raises(ValidationError, match="needs method: planner"):
        TrainSettings(method="reinforce", conditioned=True)


async def test_a_ranking_never_trains_on_the_tasks_of_the_duel():
    problem = pose(MIXED, 300, ranking=TASKS, incumbent=Topology.of(["bad -> decision"]))
    held = {task.id for task in hold_back(problem)[1]}
    assert held
    assert not held & {task.id for task in (await train(problem)).findings.chosen_tasks}


@pytest.mark.parametrize(("alike", "won"), [(True, True), (False, False)])
async def test_agreement_without_labels_can_clear_a_cheaper_graph(alike, won):
    """Twelve labels show no gap. On the other tasks, the cheap graph agrees always or only mostly."""
    cheap = lambda task, inbox: alike or int(task.id) < 12 or int(task.id) % 8 > 0  # noqa: E731
    problem = pose({"cheap": cheap, "b": skill(1), "c": skill(1)}, 2000)
    teams = [problem.evaluator.team.running(Program(problem.space.voting(v))) for v in (["cheap"], "bc")]
    assert not (await duel(problem, *teams, TASKS[:12])).won
    problem = replace(problem, unlabelled=[task.blind() for task in TASKS[12:]])
    assert (await duel(problem, *teams, TASKS[:12])).won == won
