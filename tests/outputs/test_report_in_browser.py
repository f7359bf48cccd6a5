"""The report as a reader meets it, in headless Chromium."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from simulated import HOSTILE, sums

import agentgraph
from agentgraph.evaluation.money import dollars
from agentgraph.evaluation.results import Trial
from agentgraph.graph.space import GraphSpace
from agentgraph.outputs.report.options import options

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
PHONE = {"viewport": {"width": 360, "height": 740}, "color_scheme": "dark"}
SHOWN = "#transcripts .task:visible"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium")


@pytest.fixture
def browse():
    """Opens a file, and afterwards checks that the page logged nothing and fetched nothing."""
    complaints = []
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM)

        def open_(path, **device):
            page = browser.new_page(**device)
            page.on("console", lambda message: complaints.append(message.text))
            page.on("pageerror", lambda error: complaints.append(error))
            page.on("request", lambda r: r.url.startswith("file:") or complaints.append(r.url))
            page.goto(path.as_uri())
            return page

        yield open_
        browser.close()
    assert complaints == []


def rows(table):
    return [" ".join(row.split()) for row in table.locator("tbody tr").all_inner_texts()]


def after(page, heading):
    return page.locator(f"h3:has-text('{heading}') + div")


def test_a_priced_run_opens_with_dollars_and_intervals_against_both_rivals(priced, browse):
    page, evaluation = browse(priced.report_path), priced.results.evaluation
    team = evaluation.team
    for rival in (evaluation["incumbent"], evaluation["best-agent"]):
        card = page.locator(f"#against-{rival.topology}")
        expect(card).to_be_in_viewport(ratio=1)
        expect(card).to_contain_text(f"{rival.accuracy:.1%} → {team.accuracy:.1%}")
        expect(card).to_contain_text(
            f"{dollars(1000 * rival.usd)} → {dollars(1000 * team.usd)} per 1,000 tasks"
        )
        expect(card).to_contain_text(f"to {100 * rival.lead.high:+.1f} points".replace("-", "−"))
    for row, seat in zip(rows(after(page, "Cost by seat")), team.seats.values(), strict=False):
        assert dollars(1000 * seat.usd) in row


def test_the_keyboard_reaches_each_point_of_the_frontier_and_each_section(priced, browse):
    page = browse(priced.report_path)
    page.locator("#frontier button.dot").first.focus()
    for option in options(priced):
        page.keyboard.press("Enter")
        program = page.locator(".program:visible")
        expect(program.locator("code")).to_have_text(re.compile(rf"serve \S*run {option.flags}$"))
        expect(program.locator(".node")).to_have_count(len(option.outline.called) + 1)
        page.keyboard.press("Tab")
    for link in page.locator("nav a").all():
        link.press("Enter")
        expect(page.locator(link.get_attribute("href")).locator("h1, h2").first).to_be_in_viewport()


def test_misses_come_first_and_failures_have_one_count(priced, browse):
    page, counts = browse(priced.report_path), priced.results.evaluation.team.counts
    kept = min(counts.wrong, 41)
    outcomes = page.locator(f"{SHOWN} summary .pill:first-child").all_inner_texts()
    assert outcomes == ["failed"] * 9 + ["wrong"] * kept + ["right"] * (51 - kept)
    expect(page.locator("#kept")).to_contain_text(f"{51 - kept} of the {counts.right} right tasks")
    expect(page.locator("header .warnings")).to_contain_text("9 of the 300 tasks failed")
    expect(page.locator("#baselines .own td").last).to_have_text("9")
    expect(page.locator("#training")).to_contain_text("without an answer on 9 held-out tasks")
    for outcome, count in (("failed", 9), ("wrong", kept), ("", 60)):
        page.get_by_label("Outcome").select_option(outcome)
        expect(page.locator(SHOWN)).to_have_count(count)


def test_search_takes_words_in_any_order_and_ignores_the_pages_own(priced, browse):
    page = browse(priced.report_path)
    pears = sum("red pears" in one.question for one in priced.results.evaluation.transcripts)
    assert 0 < pears < 60
    searches = {"PEARS red": pears, '"red pears"': pears, '"pears red"': 0, "heard": 0, "gold": 0, "wrong": 0}
    for words, count in searches.items():
        page.get_by_label("Search").fill(words)
        expect(page.locator(SHOWN)).to_have_count(count)
        expect(page.locator("output")).to_have_text(str(count))


def test_a_filter_holds_after_back_and_a_reload(priced, browse, tmp_path):
    (elsewhere := tmp_path / "elsewhere.html").write_text("<p>Elsewhere")
    page = browse(priced.report_path)
    page.get_by_role("link", name="Transcripts").click()
    page.get_by_label("Outcome").select_option("failed")
    page.get_by_label("Search").fill("green")
    page.goto(elsewhere.as_uri())
    for come_back in (page.go_back, page.reload):
        come_back()
        expect(page.locator(SHOWN)).to_have_count(4)
        expect(page.get_by_label("Search")).to_have_value("green")


def test_a_trial_is_a_table_in_plain_words_with_losses_negative(proposed, browse):
    seats = dict.fromkeys("abcd", "large")
    team = proposed(GraphSpace(tuple(seats)).shape("none"), seats, tasks=4, topology="none")
    agentgraph.trial(team, sums(70, 2000), ["liar"], [0, 1, 2], defences=["monitor"], placements=2, after=35)
    page = browse(team.run.report_path)
    lines = rows(after(page, "Accuracy under liar"))
    names = [
        "The team's graph",
        "The team with monitor",
        "Your own graph",
        "The best agent alone",
        "The complete graph",
    ]
    assert all(map(str.startswith, lines, [*names, "The team without its faulty agents"])) and len(lines) == 6
    assert all(line.count("%") == 3 for line in lines)
    drop = Trial.model_validate_json((team.run.path / "trial.json").read_bytes()).row("team", "liar", 2).drop
    assert f" −{100 * drop.value:.1f} −{100 * drop.high:.1f} to " in rows(
        after(page, "What the attacks did")
    )[1].replace("*", "")
    expect(page.locator("#trial .warnings").first).to_contain_text("is banned")


def test_on_a_phone_every_figure_is_on_the_screen(priced, hostile_report, browse):
    for report in (priced.report_path, hostile_report):
        page = browse(report, **PHONE)
        page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        lost = """cells => cells.filter(cell => {
            const {left, right, width} = cell.getBoundingClientRect();
            return cell.textContent.trim() && (!width || left < 0 || right > 360)
        }).map(cell => cell.textContent)"""
        assert page.locator("tbody :is(th, td, small), .figure, .sure, .plot .x").evaluate_all(lost) == []


def test_twelve_agents_in_two_rounds_can_be_followed(proposed, browse):
    names = tuple(f"agent{number}" for number in range(12))
    topology = GraphSpace(names[:11], 2).shape("chain")
    run = proposed(topology, dict.fromkeys(names, "mini"), tasks=6, rounds=2).run
    page = browse(run.report_path, color_scheme="dark")
    expect(page.locator("#before .edge")).to_have_count(len(run.before))
    drawing = page.locator("#learned .topology").first
    expect(drawing.locator(".edge")).to_have_count(len(topology))
    assert page.locator("#learned .graph").first.evaluate("card => card.scrollHeight <= card.clientHeight")
    assert drawing.locator(".node.unused").evaluate("node => +getComputedStyle(node).opacity") < 1

    page.locator("#transcripts summary").first.click()
    turns = page.locator(".turn:visible > p:first-child").all_inner_texts()
    expected = [f"{name} round {round_}" for round_ in (1, 2) for name in names[:11]]
    assert len(turns) == 23 and all(map(str.startswith, turns, [*expected, "decision"]))

    page.get_by_text("Who hears whom, as a matrix").click()
    page.locator("#learned details .edge", has_text="agent3 -> agent4").click()
    assert set(page.locator(".turn:visible b").all_inner_texts()) == {"agent3", "agent4"}


def test_markup_in_names_and_replies_is_shown_and_searched_as_text(hostile_report, browse):
    page = browse(hostile_report)
    page.get_by_label("Search").fill("</script><script>")
    page.locator(SHOWN).first.click()
    expect(page.locator(".turn:visible").first).to_contain_text(HOSTILE)
