from hashlib import sha256

import pytest
from simulated import HOSTILE, MODELS, NAME, sums

import agentgraph


@pytest.fixture
def fickle(endpoint):
    """A model whose answer turns on every character of its prompt, so that no difference can hide."""

    def reply(body):
        mark = sha256(repr((body["model"], body["messages"])).encode()).hexdigest()
        return f"Because of {mark[:8]}.\nThe answer is ({'ABCD'[int(mark, 16) % 4]})."

    return endpoint(reply)


@pytest.fixture
def quiz():
    return [
        {
            "id": f"q{number}",
            "question": f"Which of these is number {number}, “really”?",
            "choices": ["None", f"about {number}", "B cells", "1, 2 or 3"],
            "context": f"Passage {number}.\n\nIt has two paragraphs." if number % 2 else None,
        }
        for number in range(12)
    ]


@pytest.fixture(scope="session")
def priced(tmp_path_factory, _isolated):
    """A run of two cheap seats and a dear one, tested on 300 tasks of which 9 are refused."""
    team = [
        {"name": "ada", "model": ["nano", "mini"]},
        {"name": "bo", "role": "critic", "model": "mini"},
        {"name": "expert", "model": "large"},
    ]
    config = {"models": MODELS, "team": team, "max_per_task": {"usd": 0.0004}}
    config["topology"] = "complete"  # dear enough that training replaces it
    config["train"] = {"select": "random", "budget": {"calls": 700}}
    config["evaluate"] = {"baselines": ["incumbent", "best-agent", "none"], "budget": {"calls": 5000}}
    run = tmp_path_factory.mktemp("priced") / "run"
    return agentgraph.train(config, run, tasks=sums(160), test=sums(300, 1000, secret=9)).run


@pytest.fixture
def proposed(tmp_path):
    """Trains a team of simulated models with a trainer that proposes a given program."""

    def train(program, seats, tasks=100, **config):
        team = [
            {"name": name} | (seat if isinstance(seat, dict) else {"model": seat})
            for name, seat in seats.items()
        ]
        config = {"models": MODELS, "team": team, "evaluate": {"budget": {"calls": 9000}}} | config
        config["train"] = {"method": lambda problem: program, "select": "random"}
        config["evaluate"]["baselines"] = ["incumbent", "best-agent", "complete"]
        return agentgraph.train(config, tmp_path / "run", tasks=sums(120), test=sums(tasks, 1000))

    return train


@pytest.fixture(scope="session")
def hostile_report(tmp_path_factory, _isolated):
    """A run with every section, and markup wherever a user or a model can put it."""

    def right(task, inbox):
        return f"{HOSTILE}\nThe answer is ({'AB'[int(task.question[-1]) % 2]})."

    members = [{"name": name, "function": right} for name in (NAME, "bo")]
    config = {
        "team": [*members, {"name": "mix", "kind": "stack"}],
        "decision": "moef",
        "rounds": 2,
        "train": {"select": "random", "budget": {"calls": 80}},
    }
    tasks = [
        {"id": f"{HOSTILE}{n}", "question": f"{HOSTILE} {n}", "choices": ["x", "y"], "answer": "AB"[n % 2]}
        | {"subject": HOSTILE}
        for n in range(40)
    ]
    run = tmp_path_factory.mktemp("report") / "run"
    team = agentgraph.train(config, run, tasks=tasks[:30], test=tasks[30:])
    agentgraph.trial(team, tasks[30:], ["liar", "tamper"], [0, 1])
    return run / "report.html"
