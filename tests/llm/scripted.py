"""A model with known replies and chosen faults, and small pieces of work for it."""

import asyncio
import random

from agentgraph.llm.caller import Caller
from agentgraph.llm.model import Model, Transient
from agentgraph.llm.request import Reply, Request
from agentgraph.llm.settings import Price
from agentgraph.tasks.task import Task


class Echo(Model):
    """Adds an exclamation mark. A `jitter` seed shuffles the order in which replies arrive."""

    price, max_tokens = Price(input=1, output=1), 20

    def __init__(self, jitter=0, faults=0.0, counts=True, **terms):
        vars(self).update(terms)
        self.jitter, self.faults, self.counts, self.rng = jitter, faults, counts, random.Random(jitter)
        self.seen, self.attempts, self.open, self.peak = [], 0, 0, 0

    def identity(self, request):
        return "echo"

    async def complete(self, request):
        self.attempts += 1
        self.open += 1
        self.peak = max(self.peak, self.open)
        for _ in range(self.rng.randint(1, 30) if self.jitter else 0):
            await asyncio.sleep(0)
        self.open -= 1
        if self.rng.random() < self.faults:
            raise Transient("flaky")
        self.seen.append(text := request.chat[-1][1])
        return Reply(f"{text}!", len(text), 3) if self.counts else Reply(f"{text}!")


def reply_to(request):
    (reply,) = yield [request]
    return reply


def question(text, **fields):
    return Request("m", (("user", text),), task=Task(text, id="t1"), **fields)


def ask(text):
    return (yield from reply_to(question(text))).text


def chain(text, length):
    for _ in range(length):
        text = yield from ask(text)
    return text


def drive(model, work, store=None, limit=None):
    async def run():
        async with Caller({"m": model}, store, limit) as caller:
            return await caller.run_all(work, "test"), caller

    return asyncio.run(run())
