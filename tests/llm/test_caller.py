import asyncio
from itertools import count

import pytest
from scripted import Echo, ask, chain, drive, question, reply_to

from agentgraph.errors import InputError, LimitReached, RunError
from agentgraph.llm.budget import Budget
from agentgraph.llm.caller import Caller
from agentgraph.llm.function import FunctionModel
from agentgraph.llm.model import Transient, call_key
from agentgraph.llm.request import Reply, Request
from agentgraph.llm.settings import Caps, Price
from agentgraph.llm.steps import done, together
from agentgraph.llm.store import Store


def test_identical_calls_are_paid_once_whether_in_flight_or_stored():
    model, store = Echo(), Store()
    results, caller = drive(model, [ask("a"), ask("a"), ask("b"), done("free")], store)
    assert results == ["a!", "a!", "b!", "free"]
    assert (caller.ledger["test"].paid, caller.ledger["test"].reused) == (2, 1)
    results, caller = drive(model, [ask("b"), ask("c")], store)
    assert results == ["b!", "c!"]
    assert model.seen == ["a", "b", "c"]
    assert (caller.ledger["test"].paid, store.ledger()["test"].paid, store.ledger()["test"].reused) == (
        1,
        3,
        2,
    )


def test_everything_that_decides_a_reply_is_in_its_key():
    requests = [
        Request("m", (("user", "ab"),)),
        Request("n", (("user", "ab"),)),
        Request("m", (("usera", "b"),)),
        Request("m", (("user", "a"), ("user", "b"))),
        Request("m", (("user", "ab"),), sample=(1, 0)),
        Request("m", (("user", "ab"),), sample=(0, 1)),
    ]
    assert len({call_key(Echo(), request) for request in requests}) == len(requests)


def test_results_keep_their_order_and_concurrency_its_bound():
    model = Echo(jitter=1, max_concurrency=5)
    results, _ = drive(model, [together([chain(f"{n}", 2), ask(f"x{n}")]) for n in range(150)])
    assert results == [[f"{n}!!", f"x{n}!"] for n in range(150)]
    assert model.peak == 5


def test_stream_reads_a_bounded_way_ahead():
    started = count()

    async def first_ten():
        async with Caller({"m": Echo(max_concurrency=4)}) as caller:
            stream = caller.stream((ask(str(number)) for number in started), "test")
            return [await anext(stream) for _ in range(10)]

    assert asyncio.run(first_ten()) == [f"{n}!" for n in range(10)]
    assert next(started) <= 10 + 64


def test_the_limit_counts_failed_attempts_and_keeps_calls_in_flight():
    model, store = Echo(jitter=1, faults=0.3), Store()
    work = [f"{n}" for n in range(60)]
    with pytest.raises(LimitReached, match=r"limit\.calls = 40"):
        drive(model, map(ask, work), store, Caps(calls=40))
    tally = store.ledger()["test"]
    assert tally.attempts == model.attempts == 40
    assert tally.paid == len(model.seen) == len(store) == 40 - tally.failed < 40
    results, _ = drive(model, map(ask, work), store)
    assert results == [f"{text}!" for text in work]
    assert sorted(model.seen) == sorted(work)


def test_a_limit_that_is_exactly_enough_is_not_reached():
    results, _ = drive(Echo(jitter=1), [ask(str(n % 20)) for n in range(60)], limit=Caps(calls=20))
    assert len(results) == 60


@pytest.mark.parametrize(("caps", "unit"), [(Caps(tokens=2000), "tokens"), (Caps(usd=0.002), "usd")])
def test_token_and_dollar_limits_hold_and_are_nearly_used_up(caps, unit):
    store = Store()
    with pytest.raises(LimitReached, match=unit):
        drive(Echo(jitter=1), [ask(f"question {n}") for n in range(500)], store, caps)
    assert 0.9 * getattr(caps, unit) < getattr(store.ledger()["test"], unit) <= getattr(caps, unit)


def test_unknown_usage_keeps_its_reservation():
    store = Store()
    with pytest.raises(LimitReached):
        drive(Echo(counts=False), [ask(str(n)) for n in range(10)], store, Caps(tokens=3 * 157))
    tally = store.ledger()["test"]
    assert (tally.paid, tally.unknown_usage, tally.tokens) == (3, 3, 0)


def test_caps_that_cannot_be_enforced_are_refused():
    with pytest.raises(InputError, match=r"limit\.tokens needs models\.m\.max_tokens"):
        Caller({"m": Echo(max_tokens=None)}, limit=Caps(tokens=10))
    with pytest.raises(InputError, match=r"limit\.usd needs models\.m\.price"):
        Caller({"m": Echo(price=None)}, limit=Caps(usd=1))
    Caller({"m": Echo(max_tokens=None, price=Price(input=0, output=0))}, limit=Caps(usd=1))


def test_a_fault_that_lasts_stops_the_work_instead_of_becoming_an_answer():
    class Down(Echo):
        async def complete(self, request):
            raise Transient("busy", attempts=2)

    with pytest.raises(RunError, match="'m' failed after 2 attempts: busy"):
        drive(Down(), [ask("a")])


def test_an_error_is_not_held_up_by_slow_work_and_queued_calls_are_not_sent():
    class Broken(Echo):
        async def complete(self, request):
            self.attempts += 1
            if request.chat[-1][1] == "0":
                await asyncio.sleep(0.2)
                return Reply("slow")
            await asyncio.sleep(0)
            raise RunError("bad key")

    model, store = Broken(max_concurrency=2), Store()
    with pytest.raises(RunError, match="bad key"):
        drive(model, [ask(str(n)) for n in range(1000)], store)
    assert model.attempts < 20
    assert len(store) == 1


def test_one_failed_piece_leaves_the_caller_usable():
    def picky(task, inbox):
        return str(1 / len(task.question))

    async def serve():
        async with Caller({"m": FunctionModel(picky)}) as caller:
            with pytest.raises(RunError):
                await caller.run(ask(""), "test")
            return await caller.run(ask("ab"), "test")

    assert asyncio.run(serve()) == "0.5"


def test_a_cancelled_asker_does_not_take_a_shared_call_with_it():
    async def share():
        async with Caller({"m": Echo(jitter=1)}) as caller:
            first, second = (asyncio.create_task(caller.run(ask("a"), "test")) for _ in range(2))
            await asyncio.sleep(0)
            first.cancel()
            return await second

    assert asyncio.run(share()) == "a!"


def test_a_recalled_reply_has_todays_price_and_the_seconds_that_it_first_took():
    class Cached(Echo):
        async def complete(self, request):
            return Reply("a", 1000, 10, cached_tokens=600)

    def once(price):
        return drive(Cached(price=price), [reply_to(question("a"))], store)[0][0]

    store = Store()
    first = once(Price(input=2, output=10, cached=0.5))
    assert first.usd == store.ledger()["test"].usd == pytest.approx((400 * 2 + 600 * 0.5 + 10 * 10) / 1e6)
    later = once(Price(input=4, output=0))
    assert later.usd == pytest.approx(0.004)
    assert later.seconds == first.seconds > 0
    assert once(None).usd is None


def test_a_tolerated_error_fails_one_call_and_is_not_stored():
    model, store = FunctionModel(lambda task, inbox: str(1 / len(task.question))), Store()

    async def train():
        async with Caller({"m": model}, store, Caps(usd=1)) as caller:
            work = [reply_to(question(text)) for text in ("", "ab")]
            return await Budget(caller, Caps(usd=1)).run_all(work, "train")

    failed, answered = asyncio.run(train())
    assert (failed.failure, answered.text, answered.usd, len(store)) == ("error", "0.5", None, 1)
    assert "ZeroDivisionError" in failed.error
