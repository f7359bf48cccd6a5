import json
import re
import shlex
from html.parser import HTMLParser
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from simulated import HOSTILE, NAME

import agentgraph
from agentgraph.cli.trained import show_training
from agentgraph.evaluation.money import dollars
from agentgraph.graph.program import Choice, Condition, Escalation, Program, Weight
from agentgraph.graph.topology import Topology
from agentgraph.llm.ledger import Spend
from agentgraph.outputs.report.advice import Advice, payback
from agentgraph.outputs.report.charts import Axis, LogAxis
from agentgraph.outputs.report.options import options
from agentgraph.stats import Estimate
from agentgraph.training.findings import Findings, FrontierPoint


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


def test_it_has_every_section_needs_no_network_and_keeps_text_as_text(hostile_report):
    page = Page(hostile_report.read_text("utf-8"))
    sections = "frontier team baselines worth gates trial training transcripts"
    assert [section["id"] for section in page.all("section")] == sections.split()
    assert (len(page.all("script")), page.all("img")) == (1, [])
    assert {value for _, found in page.tags for key, value in found.items() if key in ("src", "href")} == {
        "data:,",
        *(f"#{name}" for name in ("top", *sections.split())),
    }
    assert f"{HOSTILE}\nThe answer is" in page.text
    assert NAME in {turn.get("data-node") for turn in page.all("div")}
    assert all(isinstance(json.loads(turn.get("data-heard", "[]")), list) for turn in page.all("div"))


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
    assert "No held-out task has tested it" in text
    assert "held-out tasks (" not in text


def voting(*names):
    return Topology.of((name, "decision") for name in names)


CHEAP_AND_DEAR = {"a": "mini", "b": "mini", "c": "mini", "d": "mini", "expert": "large"}


def test_the_headline_says_when_the_users_graph_is_kept(proposed):
    run = proposed(voting("a"), CHEAP_AND_DEAR, topology=["expert -> decision"]).run
    text = Page(run.report_path.read_text("utf-8")).text
    assert "Keep your own graph: training found none that beats it." in text
    assert "Deploy" not in text and "pays for itself" not in text


def test_a_dearer_team_is_no_saving(proposed):
    run = proposed(voting("expert"), CHEAP_AND_DEAR, topology=["a -> b", "b -> decision"]).run
    evaluation, text = run.results.evaluation, Page(run.report_path.read_text("utf-8")).text
    before, after = evaluation["incumbent"], evaluation.team
    assert after.tokens < before.tokens and after.usd > 5 * before.usd
    assert f"{dollars(1000 * before.usd)} → {dollars(1000 * after.usd)} per 1,000 tasks" in text
    assert f"{after.usd / before.usd:.1f}× as much" in text and "pays for itself" not in text


def test_a_team_that_loses_to_one_agent_is_not_recommended(proposed):
    run = proposed(voting("a"), CHEAP_AND_DEAR).run
    assert Advice(run).headline.startswith("Prefer ")
    page = Page(run.report_path.read_text("utf-8"))
    command = shlex.split(next(line for line in page.text.splitlines() if "agentgraph serve" in line))
    offered = agentgraph.load(run, overrides=command[4:]).topology
    assert list(map(str, offered)) == Advice(run).beaten.rival.edges


def test_members_that_a_stack_shuts_out_look_so(proposed):
    team = proposed(voting(*CHEAP_AND_DEAR), CHEAP_AND_DEAR, decision={"kind": "stack", "max_models": 2})
    called = set(team.run.results.evaluation.team.seats)
    assert set(team.run.outline.called) == called and 0 < len(called) <= 2
    assert team._repr_svg_().count("node unused") == 5 - len(called)


def test_choices_and_escalations_are_shown_with_their_measured_share(proposed):
    weights = Weight("a", 2), Weight("b", 2), Weight("expert", 4)
    escalation = Escalation((Condition("expert", ("a", "b"), 0.25),), weights)
    program = Program(voting("a", "b", "expert"), (Choice("a", "model", "mini"),), escalation)
    run = proposed(program, {"a": ["nano", "mini"], "b": "nano", "expert": "large"}).run
    assert Advice(run).headline == "Deploy a (mini) and b, then expert only in doubt."
    text, share = (
        Page(run.report_path.read_text("utf-8")).text,
        run.results.evaluation.team.seats["expert"].calls,
    )
    assert 0.1 < share < 0.7
    assert re.search(rf"only if doubt > 25%a, b\s*{share:.1%}", text)


def test_each_setting_picks_its_own_program(priced):
    shown = options(priced)
    assert len(shown) > 2 and sum(option.chosen for option in shown) == 1
    for option in shown:
        assert (
            agentgraph.load(priced, overrides=option.assignments).outline.topology == option.outline.topology
        )
        assert (
            option.chosen
            or agentgraph.load(priced, overrides=option.assignments).program == option.point.program
        )


@pytest.mark.parametrize("usd", [None, 1e-7])
@pytest.mark.parametrize("caps", [{}, {"within_points": 4}, {"max_per_task": {"seconds": 2}}])
def test_settings_work_without_prices_and_over_the_runs_own(proposed, usd, caps):
    def point(name, accuracy, cost, seconds):
        estimate, edges = Estimate(value=accuracy, low=0, high=1), [f"{name} -> decision"]
        return FrontierPoint(
            edges=edges, accuracy=estimate, tokens=cost, usd=usd and usd * cost, seconds=seconds
        )

    frontier = [
        point("a", 0.5, 10, 5),
        point("b", 0.7, 33, 1),
        point("c", 0.72, 90, 9),
        point("d", 0.6, 99, 0.2),
    ]
    run = proposed((voting("b"), Findings(frontier=frontier)), dict.fromkeys("abcd", "nano"), 2, **caps).run
    picked = [agentgraph.load(run, overrides=option.assignments).topology for option in options(run)]
    assert picked == list(map(voting, "abcd"))


def test_the_terminal_shows_the_frontier_and_dollars(priced, capsys):
    show_training(priced)
    shown, team = capsys.readouterr().out, priced.results.evaluation.team
    assert all(assignment in shown for option in options(priced) for assignment in option.assignments)
    assert Advice(priced).headline in shown and f"({dollars(1000 * team.usd)} against $" in shown
    assert "refused or failed" in shown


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


@settings(derandomize=True)
@given(st.floats(1e-9, 1e3), st.floats(8, 1e5))
def test_a_log_axis_does_too(low, ratio):
    axis = LogAxis([low, low * ratio])
    assert 2 <= len(axis.ticks) <= 6 and 0 < axis.share(low) < axis.share(low * ratio) < 1
