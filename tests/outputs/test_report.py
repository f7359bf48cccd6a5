import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import agentgraph
from agentgraph.llm.ledger import Spend
from agentgraph.outputs.report.charts import Axis
from agentgraph.outputs.report.page import payback

HOSTILE = "</script><script>console.error('ran')</script><img src=x onerror=\"console.error(1)\">'"
NAME = "<i>'\"&"
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def all(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]


@pytest.fixture(scope="module")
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


def test_it_has_every_section_needs_no_network_and_keeps_text_as_text(hostile_report):
    page = Page(hostile_report.read_text("utf-8"))
    sections = "graph baselines training worth gates trial chosen ledger transcripts"
    assert [section["id"] for section in page.all("section")] == sections.split()
    assert (len(page.all("script")), page.all("img")) == (1, [])
    assert {value for _, found in page.tags for key, value in found.items() if key in ("src", "href")} == {
        "data:,"
    }
    assert f"{HOSTILE}\nThe answer is" in page.text
    assert NAME in {turn.get("data-node") for turn in page.all("div")}
    assert all(isinstance(json.loads(turn.get("data-edges", "[]")), list) for turn in page.all("div"))


@pytest.mark.skipif(not CHROMIUM, reason="needs chromium")
def test_a_browser_runs_its_script_and_logs_nothing(hostile_report, tmp_path):
    quiet = "gpu", "quic", "background-networking", "component-update", "sync"
    flags = [
        "--headless",
        "--no-first-run",
        "--enable-logging=stderr",
        *(f"--disable-{name}" for name in quiet),
    ]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    arguments = [CHROMIUM, *flags, f"--user-data-dir={tmp_path}", "--dump-dom", hostile_report.as_uri()]
    shown = subprocess.run(arguments, capture_output=True, text=True, timeout=120, check=True)
    assert re.findall(r".*CONSOLE.*", shown.stderr) == []
    page = Page(shown.stdout)
    assert HOSTILE in page.text
    assert "edge link" in {group.get("class") for group in page.all("g")}  # the script's own doing


def test_the_command_runs_none_of_the_runs_python(starter, command):
    for file in (starter / "run").rglob("*.py"):
        file.write_text("raise SystemExit(9)")
    assert command("report", "run", "--out", "copy.html")[:2] == (0, "copy.html\n")
    text = Page((starter / "copy.html").read_text("utf-8")).text
    assert agentgraph.Run("run").results.evaluation.verdict in text
    assert "would destroy" in command("report", "run", "--out", "run/results.json")[2]
    assert "not a run folder" in command("report", "roles")[2]


def test_a_run_with_no_held_out_tasks_claims_nothing(starter):
    changes = {"tasks.holdout": 0, "train.method": "reinforce", "train.budget.calls": 30}
    agentgraph.train("team.yaml", "untested", overrides=changes)
    text = Page((starter / "untested" / "report.html").read_text("utf-8")).text
    assert "no held-out task has tested it" in text
    assert "held-out accuracy" not in text


def test_payback():
    def queries(before, after):
        return payback(Spend(10, 1000, 2.6), SimpleNamespace(usd=before), SimpleNamespace(usd=after))

    assert queries(0.75, 0.5) == 11
    assert queries(0.5, 0.75) is queries(0.5, None) is None


@settings(derandomize=True)
@given(st.lists(st.floats(0, 1e7), min_size=1), st.sampled_from([0.01, 1]))
def test_an_axis_covers_its_values_with_a_few_ticks(values, least_step):
    axis = Axis(values, least_step)
    assert 2 <= len(axis.ticks) <= 8
    assert all(-1e-6 <= axis.share(value) <= 1 + 1e-6 for value in values)
