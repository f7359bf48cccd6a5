"""A small project on disk, and the command run inside it."""

import json
import random
import re
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from agentgraph.cli.app import main
from agentgraph.runs.folder import Run

SKILL = {"sage": 0.95, "fair": 0.6, "poor": 0.1}


def gold(number):
    return "ABCD"[number * 7 % 4]


def record(number, labelled=True):
    task = {
        "id": f"q{number}",
        "question": f"What is riddle {number}?",
        "choices": ["oak", "ash", "elm", "yew"],
    }
    return task | {"answer": gold(number)} if labelled else task


def belief(model, number):
    right = random.Random(f"{model}{number}").random() < SKILL[model]
    return gold(number) if right else gold(number + 1)


def serve(body):
    """Each model knows its share of the riddles, and gives way to the last peer that it reads."""
    prompt = body["messages"][-1]["content"]
    heard = re.findall(r"answer is \(([A-D])\)", prompt)
    number = int(re.search(r"riddle (\d+)", prompt)[1])
    return f"The answer is ({heard[-1] if heard else belief(body['model'], number)})."


@dataclass
class Done:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


class Project:
    """Three replayed models of very different skill, 80 tasks to train on and 40 to test on."""

    record, gold, belief, serve = map(staticmethod, (record, gold, belief, serve))

    def __init__(self, capsys):
        self.capsys = capsys
        self.tasks("train.jsonl", range(80))
        self.tasks("test.jsonl", range(80, 120))
        rows = [f"q{n},{model},{belief(model, n)}\n" for n in range(120) for model in SKILL]
        Path("replies.csv").write_text("task_id,model,answer\n" + "".join(rows))
        replay = {"provider": "replay", "table": "replies.csv", "yielding": 1}
        self.config = {
            "models": {model: {**replay, "name": model} for model in SKILL},
            "team": [
                {"name": name, "model": model}
                for name, model in zip(["ada", "bo", "cy"], reversed(SKILL), strict=True)
            ],
            "tasks": {"train": "train.jsonl", "test": "test.jsonl"},
            "train": {"method": "reinforce", "select": "random", "budget": {"calls": 60}},
            "evaluate": {"baselines": ["complete", "incumbent"]},
        }
        self.save()

    def save(self, **sections):
        self.config |= sections
        Path("team.yaml").write_text(yaml.safe_dump(self.config, sort_keys=False))

    def use(self, server, **settings):
        self.save(models={model: server.entry(model, **settings) for model in SKILL})
        return server

    def tasks(self, name, numbers, labelled=True):
        Path(name).write_text("".join(json.dumps(record(n, labelled)) + "\n" for n in numbers))

    def results(self, run):
        """Without the seconds, which no two runs share."""
        return Run(run).results.model_dump(exclude={"evaluation": {"rows": {"__all__": {"seconds"}}}})

    def lines(self, name):
        return list(map(json.loads, Path(name).read_text().splitlines()))

    def __call__(self, *arguments, status=0):
        self.capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        done = Done(stop.value.code or 0, *self.capsys.readouterr())
        assert status in (None, done.status), done.err
        return done

    def train(self, *settings, out="run", status=0):
        return self("train", "team.yaml", "--out", out, *(f"--set={one}" for one in settings), status=status)


@pytest.fixture
def project(tmp_path, monkeypatch, capsys):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return Project(capsys)
