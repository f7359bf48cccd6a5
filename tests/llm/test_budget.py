import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted import Echo, ask, chain, drive

from agentgraph.errors import LimitReached
from agentgraph.llm.budget import Budget
from agentgraph.llm.caller import Caller
from agentgraph.llm.function import FunctionModel
from agentgraph.llm.settings import Caps
from agentgraph.llm.steps import done, together
from agentgraph.llm.store import Store


def spend(model, caps, *batches, store=None, limit=None, events=None):
    async def run():
        async with Caller({"m": model}, store, limit) as caller:
            budget = Budget(caller, caps, ([] if events is None else events).append)
            return [await budget.run_all(batch, f"phase{n}") for n, batch in enumerate(batches)], budget

    return asyncio.run(run())


def test_calls_are_charged_once_in_order_and_stay_free_when_the_budget_is_gone():
    results, budget = spend(
        Echo(),
        Caps(calls=3),
        [ask("a"), ask("a"), ask("b")],
        [ask("c"), ask("d"), ask("a"), done(1)],
        [ask("b")],
    )
    assert results == [["a!", "a!", "b!"], ["c!", None, "a!", 1], ["b!"]]
    assert (budget.spent.calls, budget.spent.tokens, budget.calls_left, budget.calls_total) == (3, 12, 0, 3)
    assert {phase: spent.calls for phase, spent in budget.by_phase.items()} == {"phase0": 2, "phase1": 1}


def test_no_call_is_spent_on_a_step_that_cannot_be_finished():
    model = Echo()
    results, _ = spend(model, Caps(calls=2), [together(map(ask, "abc")), ask("d")])
    assert (results, model.seen) == ([[None, "d!"]], ["d"])


pieces = st.lists(st.lists(st.tuples(st.sampled_from("abcdef"), st.integers(0, 4)), max_size=3), max_size=8)
caps = st.builds(
    Caps,
    calls=st.none() | st.integers(0, 20),
    tokens=st.none() | st.integers(100, 400),
    usd=st.none() | st.floats(0.0001, 0.0004),
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(pieces, caps, st.integers(1, 99), st.booleans())
def test_results_ignore_arrival_order_retries_and_the_store(shape, caps, seed, counts):
    def work():
        return [together(chain(*branch) for branch in piece) for piece in shape]

    model = Echo(counts=counts)
    expected, clean = spend(model, caps, work(), work())
    assert clean.spent.over(caps) is None
    assert clean.spent.calls == len(model.seen)
    store = Store()
    drive(model, work()[::2], store)
    results, shaken = spend(Echo(seed, faults=0.05, counts=counts), caps, work(), work(), store=store)
    assert (results, shaken.spent, shaken.calls_left) == (expected, clean.spent, clean.calls_left)


def test_a_raised_budget_pays_only_for_new_calls():
    model, store = Echo(), Store()
    for calls in (10, 25):
        spend(model, Caps(calls=calls), [chain(str(n), 2) for n in range(20)], store=store)
        assert len(model.seen) == calls


def test_the_limit_halts_a_budget_without_changing_its_decisions():
    def work():
        return [chain(str(n), 3) for n in range(9)]

    store = Store()
    with pytest.raises(LimitReached):
        spend(Echo(1), Caps(calls=20), work(), store=store, limit=Caps(calls=12))
    resumed, _ = spend(Echo(2), Caps(calls=20), work(), store=store, limit=Caps(calls=8))
    assert resumed == spend(Echo(), Caps(calls=20), work())[0]


def test_calls_left_predicts_what_a_token_cap_allows():
    def work(stop):
        return [ask(f"{n:07}") for n in range(stop)]

    _, early = spend(Echo(), Caps(tokens=1000), work(5))
    _, spent = spend(Echo(), Caps(tokens=1000), [together(work(500))])
    assert early.calls_total == spent.spent.calls == 84
    assert spent.calls_left == 0


def test_a_model_without_reuse_is_charged_every_time():
    model = FunctionModel(lambda task, inbox: "fresh", reuse=False)
    results, _ = spend(model, Caps(calls=3), [ask("a"), ask("a")], [ask("a"), ask("a")])
    assert results == [["fresh", "fresh"], ["fresh", None]]


def test_events_follow_each_reply():
    events = []
    spend(Echo(1), Caps(calls=5), [chain("a", 2), ask("b")], events=events)
    assert [event.done for event in events] == [1, 2, 2, 3, 3]
    assert (events[-1].total, events[-1].metrics["tokens"]) == (5, 13)
