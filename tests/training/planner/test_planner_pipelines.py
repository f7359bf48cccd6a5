from dataclasses import replace

import pytest

from agentgraph.graph.topology import Topology
from agentgraph.team.vote import Delegate

BEST = ["triage -> retrieve", "retrieve -> draft", "draft -> review", "review -> decision"]


async def mend(stage, edges, calls=600, **options):
    def says(inbox, word):
        return any(word in message.text for message in inbox)

    def draft(task, inbox):
        return (
            "Sound reply" if stage.luck(task.id) < (0.8 if says(inbox, "Passage") else 0.4) else "Weak reply"
        )

    rules = {
        "triage": lambda task, inbox: "Queue: billing",
        "retrieve": lambda task, inbox: "Passage" if says(inbox, "Queue") else "Nothing found",
        "mood": lambda task, inbox: "Calm",
        "draft": draft,
        "review": lambda task, inbox: "Sound reply" if says(inbox, "Sound") else "Weak reply",
    }
    tasks = [replace(task, kind="free", choices=()) for task in stage.tasks(200)]
    quiet = ["triage", "retrieve", "mood"]
    return await stage.train(
        rules, calls, tasks=tasks, quiet=quiet, decision=Delegate("review"), incumbent=edges,
        scorer=lambda task, answer: float("Sound" in answer), **options,
    )  # fmt: skip


async def test_a_missing_edge_is_added_and_a_useless_agent_dropped(stage):
    trained = await mend(stage, [BEST[0], "mood -> draft", *BEST[2:]])
    assert trained.topology == Topology.of(BEST)
    assert len(stage.log) <= 600


async def test_the_best_pipeline_is_kept_and_its_steps_are_measured(stage):
    trained = await mend(stage, BEST)
    assert trained.topology == Topology.of(BEST)
    assert trained.findings.agent_worth["retrieve"].low < 0.4 < trained.findings.agent_worth["retrieve"].high


@pytest.mark.parametrize("calls", [1, 30])
async def test_too_small_a_budget_keeps_the_users_pipeline(stage, calls):
    assert (await mend(stage, BEST, calls)).topology == Topology.of(BEST)


async def test_a_pipeline_is_found_from_no_graph(stage):
    assert (await mend(stage, None)).topology == Topology.of(BEST)


async def test_forecasters_who_are_wrong_are_dropped(stage):
    tasks = [replace(t, kind="probability", choices=(), answer=str(int(t.id) % 2)) for t in stage.tasks(80)]

    def forecaster(skill):
        return lambda task, inbox: f"Probability: {0.5 + skill * (int(task.id) % 2 - 0.5):.2f}"

    trained = await stage.train(
        {"a": forecaster(0.6), "b": forecaster(0.6), "x": forecaster(-0.8)}, 300, tasks=tasks
    )
    assert "x" not in trained.topology.nodes


async def test_small_graded_differences_let_no_untried_edit_in(stage):
    tasks = [replace(t, kind="probability", choices=(), answer="1") for t in stage.tasks(80)]
    rules = {"a": lambda task, inbox: "Probability: 0.9" if inbox else "Probability: 0.1"}
    rules |= {name: lambda task, inbox: "Probability: 0.88" for name in "bcdef"}
    own = ["b -> a", "a -> decision"]
    for calls in (34, 40, 50):
        assert (await stage.train(rules, calls, tasks=tasks, incumbent=own)).topology == Topology.of(own)
