"""Calls per second on a six-agent complete graph, beside LangGraph and a bare loop on the openai client.

    python experiments/throughput.py

The endpoint is simulated: a loopback server in a process of its own, which waits 50 ms and answers.
Every candidate sends the same prompts, with 128 tasks under way at once. agentgraph's time is that of
`predict`, from the config to the answers, with a store on disk. It then replays that store.
"""

import argparse
import asyncio
import multiprocessing
import operator
import socket
import tempfile
import time
from pathlib import Path
from typing import Annotated, TypedDict

from aiohttp import web
from langgraph.graph import START, StateGraph
from openai import AsyncOpenAI, DefaultAioHttpClient

import agentgraph
from agentgraph.llm.request import Message
from agentgraph.llm.store import Store
from agentgraph.team.prompts import user_message

AGENTS = [f"agent{number}" for number in range(6)]
UNDER_WAY = 128
REPLY = "Each option was weighed against what the question says. " * 5 + "The answer is (B)."


def serve(listener: socket.socket, latency: float) -> None:
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": REPLY}}
    usage = {"prompt_tokens": 300, "completion_tokens": 60, "total_tokens": 360}
    body = {"id": "0", "object": "chat.completion", "created": 0, "model": "m", "choices": [choice]}

    async def chat(request: web.Request) -> web.Response:
        await request.read()
        await asyncio.sleep(latency)
        return web.json_response(body | {"usage": usage})

    app = web.Application()
    app.router.add_post("/v1/chat/completions", chat)
    web.run_app(app, sock=listener, print=None, access_log=None, backlog=1024)


class State(TypedDict):
    task: agentgraph.Task
    said: Annotated[list[Message], operator.add]


async def peer(url: str, team, tasks, langgraph: bool, aiohttp: bool) -> None:
    client = AsyncOpenAI(
        base_url=url, api_key="none", http_client=DefaultAioHttpClient() if aiohttp else None
    )

    def node(name: str):
        async def speak(state: State) -> dict:
            system, user = team.agents[name].role.prompt, user_message(state["task"], tuple(state["said"]))
            messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
            reply = await client.chat.completions.create(model="m", messages=messages)
            return {"said": [Message(name, reply.choices[0].message.content, role="solver")]}

        return speak

    async def by_hand(state: State, room: asyncio.Semaphore) -> None:
        async with room:
            for name in AGENTS:
                state["said"] += (await node(name)(state))["said"]

    states = [State(task=task, said=[]) for task in tasks]
    async with client:
        if langgraph:
            graph = StateGraph(State).add_sequence([(name, node(name)) for name in AGENTS])
            await graph.add_edge(START, AGENTS[0]).compile().abatch(states, {"max_concurrency": UNDER_WAY})
        else:
            room = asyncio.Semaphore(UNDER_WAY)
            await asyncio.gather(*(by_hand(state, room) for state in states))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=2000)
    parser.add_argument("--latency", type=float, default=0.05)
    args = parser.parse_args()
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    multiprocessing.Process(target=serve, args=(listener, args.latency), daemon=True).start()
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
    config = {
        "models": {"m": {"provider": "openai", "name": "m", "base_url": url, "max_concurrency": UNDER_WAY}},
        "team": [{"name": name, "role": "solver", "model": "m"} for name in AGENTS],
        "topology": "complete",
    }
    question = "Of the four quantities below, which one is nearest to the square root of {}?"
    records = [{"question": question.format(n), "choices": ["1", "2", "3", "4"]} for n in range(args.tasks)]
    setup, calls = agentgraph.load(config), len(AGENTS) * args.tasks
    tasks = list(setup.stream(records))

    def timed(name: str, work) -> float:
        started, cpu = time.perf_counter(), time.process_time()
        work()
        rate, each = calls / (time.perf_counter() - started), (time.process_time() - cpu) / calls
        print(f"{name:36}{rate:8,.0f} calls/s{1000 * each:8.3f} ms of CPU per call", flush=True)
        return rate

    def against(langgraph: bool, aiohttp: bool):
        return lambda: asyncio.run(peer(url, setup.team, tasks, langgraph, aiohttp))

    baseline = timed("LangGraph, openai client", against(langgraph=True, aiohttp=False))
    timed("LangGraph, openai client on aiohttp", against(langgraph=True, aiohttp=True))
    timed("Bare loop, openai client on aiohttp", against(langgraph=False, aiohttp=True))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "calls.sqlite")
        ours = timed("agentgraph, store on disk", lambda: agentgraph.predict(config, records, store=path))
        timed("agentgraph, replaying that store", lambda: agentgraph.predict(config, records, store=path))
        with Store(path) as store:
            tally = store.ledger()["predict"]
    assert (tally.attempts, tally.reused) == (calls, calls), "every call is paid for once, then replayed"
    print(f"agentgraph is {ours / baseline:.1f} times LangGraph as it comes.")


if __name__ == "__main__":
    main()
