"""The time that agentgraph adds to a call, and what one voter's outage costs a served request.

    python experiments/overhead.py [overhead | outage]

The endpoint is simulated: a loopback server that answers at once, or in 50 ms for the outage. It, the client
and `agentgraph serve` each have a process. Ways take turns, so that a busy machine slows them alike.
"""

import argparse
import asyncio
import json
import multiprocessing
import socket
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import count
from pathlib import Path
from statistics import median

from aiohttp import web
from openai import AsyncOpenAI, DefaultAioHttpClient

import agentgraph

TURNS, CALLS = 7, {1: 100, 200: 600}
numbers = count()  # no two questions are the same, so that no call is shared


def endpoint(listener: socket.socket) -> None:
    """The model's name says how it behaves."""
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "Answer: B"}}

    async def chat(request: web.Request) -> web.Response:
        name = (await request.json())["model"]
        await asyncio.sleep({"voter": 0.05, "hangs": 3600}.get(name, 0))
        body = {"choices": [choice], "usage": {"prompt_tokens": 30, "completion_tokens": 3}}
        return web.json_response(body, status=500 if name == "fails" else 200)

    app = web.Application()
    app.router.add_post("/v1/chat/completions", chat)
    web.run_app(app, sock=listener, print=None, access_log=None, backlog=1024, handler_cancellation=True)


def model(url: str, name: str = "instant") -> dict:
    return {"provider": "openai", "name": name, "base_url": url, "max_concurrency": 256}


def question() -> list[dict]:
    return [{"role": "user", "content": f"Which is nearer to {next(numbers)}?\n(A) this\n(B) that"}]


@asynccontextmanager
async def direct(url: str):
    async with AsyncOpenAI(base_url=url, api_key="unused", http_client=DefaultAioHttpClient()) as client:
        yield lambda: client.chat.completions.create(model="instant", messages=question())


@asynccontextmanager
async def served(*models: dict):
    """A vote of one agent for each model, under the command's defaults."""
    named = {f"m{number}": entry for number, entry in enumerate(models)}
    team = [{"name": name, "role": "solver", "model": name} for name in named]
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "team.yaml")
        config.write_text(json.dumps({"models": named, "team": team, "topology": "none"}))
        command = [sys.executable, "-m", "agentgraph", "serve", config, "--port", "0"]
        server = await asyncio.create_subprocess_exec(*command, stderr=asyncio.subprocess.PIPE)
        try:
            async for line in server.stderr:
                if urls := [word for word in line.decode().split() if "://" in word]:
                    break
            async with direct(urls[0].rstrip(".")) as ask:
                yield ask
        finally:
            server.terminate()
            await server.communicate()


@asynccontextmanager
async def in_a_run(url: str):
    """The calls of one long task, each stored in a file as in training."""
    client, begun = agentgraph.client(), asyncio.Future()

    async def app(task, inbox) -> str:
        begun.set_result(None)  # a call with no context belongs to the only task that is running
        await asyncio.Future()

    team = [{"name": "app", "function": app, "timeout": 3600}]
    with tempfile.TemporaryDirectory() as folder:
        config, store = {"models": {"instant": model(url)}, "team": team}, Path(folder, "calls.sqlite")
        run = asyncio.create_task(agentgraph.aask(config, "?", store=store))
        await begun
        try:
            yield lambda: client.chat.completions.create(model="instant", messages=question())
        finally:
            run.cancel()
            await asyncio.wait([run])


WAYS = {"direct": direct, "client()": in_a_run, "serve": lambda url: served(model(url))}


async def timed(ask, calls: int = 1, width: int = 1) -> float:
    """Seconds per call, with `width` of them under way at once."""

    async def worker() -> None:
        for _ in range(calls // width):
            await ask()

    start = time.perf_counter()
    await asyncio.gather(*(worker() for _ in range(width)))
    return (time.perf_counter() - start) / calls


async def overhead(url: str) -> None:
    async with AsyncExitStack() as stack:
        ways = {name: await stack.enter_async_context(way(url)) for name, way in WAYS.items()}
        for width, calls in CALLS.items():
            times = defaultdict(list)
            for _ in range(1 + TURNS):  # the first warms up
                for name, ask in ways.items():
                    times[name].append(1000 * await timed(ask, calls, width))
            for name, (_, *own) in times.items():
                added = median(ours - theirs for ours, theirs in zip(own, times["direct"][1:], strict=True))
                print(f"{width:4} at once  {name:10}{median(own):6.2f} ms a call, {added:5.2f} added")


async def outage(url: str) -> None:
    with socket.socket() as closed:  # bound, so that nothing else has the port, and never listening
        closed.bind(("127.0.0.1", 0))
        sixth = {name: model(url, name) for name in ("voter", "fails", "hangs")}
        sixth["refuses"] = model(f"http://127.0.0.1:{closed.getsockname()[1]}/v1")
        for name, entry in sixth.items():
            async with served(*[model(url, "voter")] * 5, entry) as ask:
                first, *later = [await timed(ask) for _ in range(101)]
            print(f"{name:8} first {first:.2f} s, then {median(later):.3f} s, at worst {max(later):.3f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["overhead", "outage"], default="overhead")
    part = {"overhead": overhead, "outage": outage}[parser.parse_args().part]
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    multiprocessing.Process(target=endpoint, args=(listener,), daemon=True).start()
    asyncio.run(part(f"http://127.0.0.1:{listener.getsockname()[1]}/v1"))
