"""Stale, partial and missing replies, as a user meets them."""

import asyncio
import json
import sqlite3
import threading
from contextlib import closing

import pytest
from aiohttp import web
from openai import AsyncOpenAI
from scripted import ask, drive

import agentgraph
from agentgraph.cli.app import main
from agentgraph.errors import LimitReached, RunError
from agentgraph.llm.function import FunctionModel
from agentgraph.llm.providers import make_model
from agentgraph.llm.settings import ModelSettings
from agentgraph.llm.store import Store
from agentgraph.outputs.guard import Door
from agentgraph.outputs.serve.server import serving

PROVIDER = """
from agentgraph.llm.model import Model
from agentgraph.llm.request import Reply

class Own(Model):
    def __init__(self, settings, base): pass
    def identity(self, request): return "unchanged"
    async def complete(self, request): return Reply("WORD", 1000, 0)
"""


def alone(entry, **config):
    return {"models": {"m": entry}, "team": [{"name": "a", "model": "m"}], **config}


def cut_off(text):
    return lambda _: web.json_response(
        {"choices": [{"message": {"content": text}, "finish_reason": "length"}]}
    )


@pytest.mark.parametrize(("kind", "kept"), [("number", False), ("text", False), ("free", True)])
def test_only_free_text_is_an_answer_in_part(endpoint, kind, kept):
    team = agentgraph.load(alone(endpoint(cut_off("The answer is 12")).entry(), tasks={"kind": kind}))
    (said,) = agentgraph.predict(team, ["How many?"])
    assert (said.answer, said.failure) == (("The answer is 12", None) if kept else (None, "cut_off"))
    assert said.record()["finish_reason"] == "length"

    async def served():
        async with serving(team, Door(port=0)) as url, AsyncOpenAI(base_url=url, api_key="-") as client:
            return await client.chat.completions.create(
                model="team", messages=[{"role": "user", "content": "?"}]
            )

    reply = asyncio.run(served())
    assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == (said.answer, "length")


def test_predict_reuses_calls_only_until_it_has_finished(endpoint, tmp_path):
    def respond(body):
        return server.error(401, None, "No") if len(server.requests) == 3 else cut_off("Half")(body)

    server = endpoint(respond)
    config = alone(server.entry(max_concurrency=1), tasks={"kind": "free"})
    (tmp_path / "team.json").write_text(json.dumps(config))
    (tmp_path / "tasks.csv").write_text("question\nOne?\nTwo?\nThree?\n")
    command = ["predict", *(str(tmp_path / name) for name in ("team.json", "tasks.csv"))]
    for fails, requests in [(True, 3), (False, 4), (False, 7)]:
        with pytest.raises(SystemExit) as exited:
            main([*command, "--out", str(tmp_path / "out.jsonl")])
        assert (bool(exited.value.code), len(server.requests)) == (fails, requests)
        assert any(tmp_path.glob("*.sqlite*")) == fails


def test_predict_prices_a_few_tasks_before_it_refuses_on_a_guess(endpoint):
    server, tasks = endpoint(), [f"Question {n}?" for n in range(100)]
    entry = server.entry(max_tokens=300, price={"input": 0, "output": 1000})
    assert len(agentgraph.predict(alone(entry, limit={"usd": 1}), tasks)) == server.calls == 100
    with pytest.raises(LimitReached, match=r"about 0\.4 usd"):
        agentgraph.predict(alone(entry, limit={"usd": 0.35}), tasks)
    assert server.calls == 103


def test_a_provider_file_is_known_by_its_content_and_takes_the_configs_price(tmp_path):
    def said(folder, word):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "own.py").write_text(PROVIDER.replace("WORD", word))
        settings = ModelSettings(provider="own.py:Own", name="x", price={"input": 2, "output": 0})
        return drive(make_model(settings, tmp_path / folder), [ask("a")], store)[0][0]

    store = Store()
    assert [said("here", "old"), said("moved", "old"), said("here", "new")] == ["old", "old", "new"]
    assert store.ledger()["test"].usd == pytest.approx(2 * 0.002)


def test_format_1_replies_count_only_for_an_endpoint_that_is_vouched_for(endpoint, tmp_path):
    first, second = (make_model(ModelSettings(**endpoint(lambda _: "new").entry())) for _ in range(2))
    with Store(path := tmp_path / "calls.sqlite") as store:
        drive(first, [ask("a")], store)
    with closing(sqlite3.connect(path)) as db, db:  # format 1 had no origin and no seconds
        db.execute("UPDATE replies SET key = substr(key, 1, 16), text = 'old', seconds = 0")
    with Store(path) as store:
        store.vouch([first.origin])
    with Store(path) as store:
        assert [drive(model, [ask("a")], store)[0] for model in (first, second)] == [["old"], ["new"]]


def test_a_hung_function_times_out_and_cannot_keep_the_process_alive():
    release, daemons = threading.Event(), []

    def hang(task, inbox):
        daemons.append(threading.current_thread().daemon)
        release.wait()

    with pytest.raises(RunError, match=r"did not return within 0\.05 s"):
        drive(FunctionModel(hang, timeout=0.05), [ask("a")])
    release.set()
    assert daemons == [True]


async def test_hung_functions_do_not_hold_up_a_server():
    release, hung = threading.Event(), []

    def answer(task, inbox):
        if "hang" in task.question:
            hung.append(task)
            release.wait(20)
        return "The answer is 1"

    team = agentgraph.load({"team": [{"name": "a", "function": answer}]})
    async with serving(team, Door(port=0)) as url, AsyncOpenAI(base_url=url, api_key="-") as client:

        def chat(text):
            return client.chat.completions.create(model="team", messages=[{"role": "user", "content": text}])

        stuck = asyncio.gather(*(chat(f"hang {n}") for n in range(20)))
        async with asyncio.timeout(10):
            while len(hung) < 20:
                await asyncio.sleep(0.01)
            assert (await chat("quick")).choices[0].message.content == "1"
        release.set()
        await stuck
