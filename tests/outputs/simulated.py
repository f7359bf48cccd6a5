"""Simulated models with prices. A model's `name` is its accuracy, and all find the same sums hard."""

import random
import re

from agentgraph.llm.model import Model
from agentgraph.llm.request import Reply

HOSTILE = "</script><script>console.error('ran')</script><img src=x onerror=\"console.error(1)\">'"
NAME = "<i>'\"&"


class Simulated(Model):
    max_tokens = 64

    def __init__(self, settings, base):
        self.skill, self.price = float(settings.name), settings.price

    def identity(self, request):
        return str(self.skill)

    async def complete(self, request):
        question, draw = (
            request.task.question,
            random.Random(repr((self.skill, request.chat, request.sample))),
        )
        read = sum(len(text) for _, text in request.chat) // 4
        if "secret" in question:
            return Reply("", read, 0, failure="refused")
        slips = draw.random() < 2 * (1 - self.skill) * random.Random(question).random()
        total = sum(map(int, re.findall(r"\d+", question))) + slips * draw.randint(1, 9)
        return Reply(f"I counted {draw.choice(['slowly', 'twice'])}. The answer is {total}.", read, 40)


def model(accuracy, price):
    cost = {"input": price, "output": 4 * price}
    return {"provider": f"{__file__}:Simulated", "name": str(accuracy), "price": cost}


MODELS = {"nano": model(0.72, 0.05), "mini": model(0.82, 0.15), "large": model(0.97, 3)}


def sums(count, start=0, secret=0):
    """The first `secret` of them are refused."""
    things = ["red apples", "green apples", "red pears", "green pears"]
    return [
        {
            "id": f"t{n}",
            "question": f"How many {'secret ' * (n < start + secret)}{things[n % 4]} are {n} and 7?",
            "answer": str(n + 7),
        }
        for n in range(start, start + count)
    ]
