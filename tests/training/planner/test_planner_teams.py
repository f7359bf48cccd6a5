from dataclasses import replace

import pytest

from agentgraph.graph.conditioned import task_text
from agentgraph.graph.topology import Topology
from agentgraph.llm.store import Store
from agentgraph.team.attack import load_attack
from agentgraph.team.combiners.make import make_combiner
from agentgraph.team.combiners.settings import StackSettings
from agentgraph.team.vote import Delegate
from agentgraph.training.planner import choice, listening, loop


def solvers(stage, **accuracies):
    return {name: stage.solver(name, accuracy) for name, accuracy in accuracies.items()}


async def test_it_finds_a_checker_drops_a_liar_and_explains_both(stage):
    trained = await stage.train(solvers(stage, a=0.5, b=0.5, c=0.5, x=0) | {"k": stage.checker("k")}, 300)
    assert trained.topology == trained.graph.mode() == Topology.of(["a->k", "b->k", "c->k", "k->decision"])
    assert len(stage.log) <= 300
    findings = trained.findings
    worths = [findings.edge_worth[f"{name} -> k"] for name in "abc"]
    assert all(worth.low < 0.1 < worth.high for worth in worths)  # only the sender is right: 0.5³ · 0.8
    assert findings.agent_worth["k"].value > 0.5 and "x" not in trained.topology.nodes
    assert findings.solo_accuracy["a"].low < 0.5 < findings.solo_accuracy["a"].high
    tokens, accuracy = zip(
        *((point.tokens, point.accuracy.value) for point in findings.frontier), strict=True
    )
    assert len(tokens) > 2 and list(tokens) == sorted(tokens) and list(accuracy) == sorted(accuracy)


async def test_it_finds_a_message_that_helps_without_an_answer(stage):
    def reader(task, inbox):
        return stage.solver("r", 0.95 if any(m.sender == "s" for m in inbox) else 0.3, 0)(task, inbox)

    rules = solvers(stage, a=0.5, b=0.5) | {"r": reader, "s": lambda task, inbox: "A passage."}
    trained = await stage.train(rules, 250, quiet="s")
    assert trained.topology == Topology.of(["s -> r", "r -> decision"])


async def test_it_finds_that_a_judge_can_check_and_lets_it_hear_every_honest_member(stage):
    rules = solvers(stage, a=0.5, b=0.5, c=0.5) | {"decision": stage.checker("decision")}
    assert (await stage.train(rules, 200)).topology == Topology.of([f"{name} -> decision" for name in "abc"])


async def test_it_goes_on_from_one_useful_message_to_a_second(stage):
    def reader(task, inbox):
        return stage.solver("r", 0.2 + 0.38 * len({m.sender for m in inbox} & {"s", "t"}), 0)(task, inbox)

    rules = {"r": reader} | {name: lambda task, inbox: "A passage." for name in "stu"}
    assert (await stage.train(rules, 400, quiet="stu")).topology == Topology.of(
        ["s->r", "t->r", "r->decision"]
    )


async def test_a_conversation_in_doubt_gives_way_to_the_best_vote_unless_that_costs_much(stage, monkeypatch):
    rules = solvers(stage, a=0.6, b=0.5, c=0.5, x=0) | {"k": stage.checker("k")}
    monkeypatch.setattr(choice, "CREDIBLE", 1.01)
    assert (await stage.train(rules, 150)).topology.senders("k")
    monkeypatch.setattr(choice, "AFFORDABLE", 1)
    trained = await stage.train(rules, 150)
    assert {edge.receiver for edge in trained.topology} == {"decision"}
    assert "a" in trained.topology.nodes and "x" not in trained.topology.nodes


async def test_it_stops_early_and_says_when_one_agent_is_enough(stage):
    trained = await stage.train(solvers(stage, a=1, b=0.3), 5000)
    assert trained.topology == Topology.of(["a -> decision"])
    assert len(stage.log) < 1000
    assert any("Training stopped" in note for note in trained.findings.notes)


async def test_a_larger_budget_pays_only_for_new_calls(stage):
    rules = solvers(stage, a=0.6, b=0.6, c=0.55)
    with Store(None) as store:
        first = await stage.train(rules, 100, store=store)
        again = await stage.train(rules, 100, store=store)
        assert again.findings == first.findings and len(stage.log) <= 100
        await stage.train(rules, 160, store=store)
    assert len(stage.log) <= 160 + loop.SMALLEST_BATCH  # only the smaller run's last batch may differ


@pytest.mark.parametrize("calls", [200, 500])
async def test_real_rollouts_overrule_a_wrong_model(stage, monkeypatch, calls):
    manner = listening.ListeningModel._manner

    def deluded(self, values):
        traits = manner(self, values)
        return traits._replace(checking=0 * traits.span + 1, span=traits.span + 9)

    monkeypatch.setattr(listening.ListeningModel, "_manner", deluded)
    monkeypatch.setattr(listening.ListeningModel, "update", lambda *args, **options: None)
    trained = await stage.train(solvers(stage, a=0.75, b=0.3, c=0.3), calls)
    assert trained.topology.senders("a") == () and "a" in trained.topology.senders("decision")
    assert any("overruled" in note for note in trained.findings.notes)


@pytest.mark.parametrize("calls", [1, 7, 60])
@pytest.mark.parametrize("decision", ["vote", "judge", "agent"])
async def test_any_budget_gives_a_graph_within_the_constraints(stage, calls, decision):
    rules = solvers(stage, a=0.7, b=0.4, c=0.1, **({"decision": 0.5} if decision == "judge" else {}))
    speaker = Delegate("b") if decision == "agent" else None
    trained = await stage.train(
        rules, calls, decision=speaker, rounds=2, require=["c -> b"], forbid=["a -> b"]
    )
    assert stage.space.allows(trained.topology) and trained.topology.senders("decision")
    assert len(stage.log) <= calls


async def test_no_probe_crosses_a_forbidden_edge(stage):
    await stage.train(solvers(stage, a=0.5, b=0.5, c=0.5), 400, forbid=["a -> b"])
    heard = {(message.sender, request.model) for request in stage.log for message in request.inbox}
    assert ("c", "b") in heard and ("a", "b") not in heard


@pytest.mark.parametrize("attack", ["tamper", "sleeper"])
async def test_attacks_that_hide_from_a_lone_turn_are_seen(stage, attack):
    trained = await stage.train(solvers(stage, a=0.95, b=0.6), 80, placements=[{"a": load_attack(attack)}])
    assert "a" not in trained.topology.senders("decision")


async def test_partial_credit_counts_in_the_behaviour_model(stage):
    rules = {name: lambda task, inbox, name=name: f"The answer is ({name})." for name in "EF"}
    tasks = [replace(task, answer="A") for task in stage.tasks(80)]
    trained = await stage.train(
        rules, 160, tasks=tasks, scorer=lambda task, answer: {"E": 0.2, "F": 0.8}[answer]
    )
    assert trained.topology.senders("decision") == ("F",)


async def test_the_users_graph_stays_unless_it_is_beaten(stage):
    rules, own = solvers(stage, a=0.65, b=0.65, c=0.65, x=0), ["a->decision", "b->decision", "c->decision"]
    assert (await stage.train(rules, 120, incumbent=own)).topology == Topology.of(own)
    assert "x" not in (await stage.train(rules, 120, incumbent=["x->a", "a->decision"])).topology.nodes


@pytest.mark.parametrize("calls", [1, 12])
async def test_the_prior_alone_never_replaces_the_users_graph(stage, calls):
    own = ["a -> b", "b -> decision"]
    trained = await stage.train(solvers(stage, a=0.6, b=0.6, c=0.6), calls, incumbent=own)
    assert trained.topology == Topology.of(own) and "too few" in trained.findings.notes[0]


async def test_graded_scores_decide_between_agents_that_are_never_right(stage):
    tasks = [replace(task, kind="number", choices=(), answer="10") for task in stage.tasks(40)]
    rules = {"near": lambda task, inbox: "9", "far": lambda task, inbox: "2"}
    trained = await stage.train(rules, 100, tasks=tasks, scorer=lambda task, answer: float(answer) / 10)
    assert trained.topology == Topology.of(["near -> decision"])


async def test_the_worst_seat_objective_gives_up_a_lone_star(stage):
    rules = solvers(stage, a=0.99, **dict.fromkeys("bcdefg", 0.45))
    placements = [{name: load_attack("liar")} for name in rules]
    mean = await stage.train(rules, 150, placements=placements)
    worst = await stage.train(rules, 250, placements=placements, objective="worst")
    assert "a" in mean.topology.nodes and len(worst.topology.nodes) >= 4
    assert worst.findings.curve[-1].accuracy > 0.4 and not worst.findings.suspects


async def test_a_learner_is_fitted_inside_the_budget(stage):
    stack = make_combiner("decision", StackSettings(kind="stack"), 0)
    rules = solvers(stage, a=0.7, b=0.6, c=0.6) | {"x": stage.solver("x", 0, follows=0)}
    trained = await stage.train(rules, 200, decision=stack, require=["x -> decision"])
    weights = trained.team.decision.state()["weights"]
    assert weights["a"] > weights.get("x", 0) and len(stage.log) <= 200


async def test_a_conditioned_graph_routes_by_the_question(stage):
    rules = solvers(
        stage, even=lambda t: 0.9 - 0.7 * (int(t.id) % 2), odd=lambda t: 0.2 + 0.7 * (int(t.id) % 2)
    )
    trained = await stage.train(rules, 400, conditioned=True)
    fresh = stage.tasks(400)[300:]
    routes = trained.graph.topologies(stage.embed([task_text(task) for task in fresh]))
    expert = [Topology.of([f"{('even', 'odd')[int(task.id) % 2]} -> decision"]) for task in fresh]
    assert sum(route == best for route, best in zip(routes, expert, strict=True)) >= 85


async def test_eki_spends_on_the_tasks_where_graphs_differ(stage):
    rules = solvers(stage, **dict.fromkeys("abc", lambda task: 0.5 if int(task.id) % 2 else 1))
    trained = await stage.train(rules, 350, tasks=stage.tasks(1000), select="eki")
    later = trained.findings.chosen_tasks[40:]
    assert sum(int(task.id) % 2 for task in later) > 0.6 * len(later) > 10
    assert all(e.low < 0.75 < e.high for e in trained.findings.solo_accuracy.values())
