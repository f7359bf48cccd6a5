"""Simulated models, so that the app trains with no key and no download. Delete this once you use real ones.

`small` slips on half of the sums and `large` on few. Neither ever corrects an answer that it is shown.
"""

import operator
import random
import re
from pathlib import Path

from agentgraph.llm.model import Model
from agentgraph.llm.request import Reply, Request
from agentgraph.llm.settings import ModelSettings

OPERATORS = {"plus": operator.add, "minus": operator.sub, "times": operator.mul}
SLIPS = {"small": 0.5, "large": 0.05}


class StandIn(Model):
    max_tokens = 32

    def __init__(self, settings: ModelSettings, base: Path) -> None:
        self.name = settings.name

    def identity(self, request: Request) -> str:
        return self.name

    async def complete(self, request: Request) -> Reply:
        prompt = request.chat[-1][1]
        if shown := re.search(r"The answer is -?\d+\.", prompt):
            text = shown[0]
        elif found := re.search(r"(\d{1,9}) (plus|minus|times) (\d{1,9})", prompt):
            slip = random.Random(repr((self.name, prompt, request.sample))).random() < SLIPS[self.name]
            text = f"The answer is {OPERATORS[found[2]](int(found[1]), int(found[3])) + slip}."
        else:
            text = "I only stand in for a model, and know only sums such as 17 plus 25. Choose a real one."
        return Reply(text, len(prompt) // 4, len(text) // 4)
