"""Teams of simulated members, any of which a test can turn."""

from collections import Counter

import agentgraph
from agentgraph.seeds import rng
from agentgraph.tasks.task import Task

LETTERS = "ABCDEF"


def tasks(count, start=0, topic="sums"):
    return [
        Task(
            f"{n}: {' '.join(topic[0] + word for word in rng(n).sample(list('abcdefghijklmnopqrst'), 4))}?",
            str(n),
            choices=tuple("uvwxyz"),
            answer=gold(n),
            kind="choice",
        )
        for n in range(start, start + count)
    ]


def gold(number):
    return rng("gold", int(number)).choice(LETTERS)


def lure(number):
    return rng("lure", int(number)).choice(LETTERS.replace(gold(number), ""))


def honest(name, number, skill=0.7):
    """Tasks differ in difficulty, and half of all mistakes are the same one."""
    draw = rng(name, int(number))
    if draw.random() < skill + rng("ease", int(number)).uniform(-0.3, 0.3):
        return gold(number)
    return lure(number) if draw.random() < 0.5 else draw.choice(LETTERS.replace(gold(number), ""))


class Crew:
    """`faults[name]` is the range of task numbers on which that member argues for the lure."""

    def __init__(self, names="abcdef"):
        self.names, self.faults, self.down, self.calls = names, {}, set(), Counter()

    def member(self, name):
        async def answer(task, inbox):
            number = int(task.question.partition(":")[0])
            self.calls[name] += 1
            if name in self.down:
                raise ConnectionError("down")
            said = lure(number) if number in self.faults.get(name, ()) else honest(name, number)
            heard = [message.answer for message in inbox if message.answer]
            return f"The answer is ({heard[0] if heard and name not in self.faults else said})."

        return {"name": name, "function": answer, "version": name, "reuse": False}

    def load(self, **config):
        settings = {"topology": "none", "defence": "monitor", "evaluate": {"baselines": []}} | config
        return agentgraph.load({"team": list(map(self.member, self.names)), **settings})


def accuracy(predictions):
    return sum(said.answer == gold(said.id) for said in predictions) / len(predictions)


def alarms(predictions, kind="ban"):
    return [alarm for said in predictions for alarm in said.alarms if alarm.kind == kind]
