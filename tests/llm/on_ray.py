"""Run by test_ray.py, inside a network namespace."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
from functools import partial

import pytest
import ray
from scripted import Echo, chain, drive, question, reply_to

from agentgraph.errors import LimitReached
from agentgraph.llm.budget import Budget
from agentgraph.llm.caller import Caller
from agentgraph.llm.providers import make_model
from agentgraph.llm.settings import Caps, ModelSettings
from agentgraph.llm.sweep import sweep


@pytest.fixture(scope="module")
def address():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Ray must not be started on a real network"
    cluster = ray.init(
        num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1", object_store_memory=10**8
    )
    yield cluster.address_info["gcs_address"]
    ray.shutdown()


def job(seed, marker=None):
    """Overlaps with other seeds' work and runs out of budget. With a marker, it dies once halfway."""

    async def run(caller):
        budget = Budget(caller, Caps(calls=25))
        first = await budget.run_all([chain(str(seed + n), 2) for n in range(8)], "train")
        if marker and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        second = await budget.run_all([chain(str(seed + n), 4) for n in range(8)], "train")
        return first, second, budget.spent, await caller.run_all([chain(f"test {seed}", 2)], "evaluate")

    return run


def swept(model, run, limit=None):
    async def main():
        async with Caller({"m": model}, limit=limit) as caller:
            return await run(caller)

    return asyncio.run(main())


def test_a_sweep_equals_one_process_though_a_worker_is_killed(address, tmp_path):
    async def in_turn(caller):
        return [await job(seed)(caller) for seed in range(3)]

    alone, shared = Echo(), Echo(jitter=1)
    jobs = [job(0), job(1, marker := tmp_path / "died"), job(2)]
    assert swept(shared, partial(sweep, jobs, address=address, workers=3)) == swept(alone, in_turn)
    assert marker.exists()
    assert sorted(shared.seen) == sorted(alone.seen)


def test_one_limit_covers_all_workers(address):
    model = Echo()
    with pytest.raises(LimitReached):
        swept(model, partial(sweep, [job(0), job(100)], address=address, workers=2), Caps(calls=30))
    assert model.attempts == 30


def test_another_process_joins_by_address_with_a_model_from_a_file_and_gets_a_jobs_error(address, tmp_path):
    (tmp_path / "own.py").write_text("def shout(task, inbox): return task.question.upper()")
    script = f"""
import asyncio
from scripted import ask
from agentgraph import plugins
from agentgraph.llm.caller import Caller
from agentgraph.llm.function import FunctionModel
from agentgraph.llm.sweep import sweep

async def job(caller):
    raise KeyError(await caller.run(ask("mine"), "test"))

model = FunctionModel(plugins.load("role", "{tmp_path}/own.py:shout"))
try:
    asyncio.run(sweep([job], Caller({{"m": model}}), "{address}", 1))
except KeyError as error:
    print(repr(error))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "KeyError('MINE')\n"


def test_replicas_equal_one_process_though_one_is_killed(address):
    entry = {"provider": "local", "name": "google/flan-t5-small", "dtype": "float32", "max_tokens": 4}
    model = make_model(ModelSettings(**entry, max_concurrency=2, ray={"address": address, "replicas": 2}))
    requests = [question(f"Write the number after {n}.") for n in range(16)]

    async def with_a_death(caller):
        replies = []
        async for reply in caller.stream(map(reply_to, requests), "test"):
            if not replies:
                ray.kill(model._busy.most_common(1)[0][0], no_restart=False)
            replies.append(reply)
        return replies, caller.ledger["test"]

    replies, tally = swept(model, with_a_death)
    assert replies == drive(make_model(ModelSettings(**entry)), list(map(reply_to, requests)))[0]
    assert tally.paid == 16
    assert 1 <= tally.failed <= 4
