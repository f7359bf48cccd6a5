"""The motifs' odds, the surrogate, the acquisition and the search, each against a closed form."""

import random
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit, logit

from agentgraph.graph.program import Menu, Program
from agentgraph.graph.programs import ProgramSpace
from agentgraph.graph.topology import Topology
from agentgraph.team.agent import Agent
from agentgraph.team.roles import Role
from agentgraph.team.team import Team
from agentgraph.training.planner.acquisition import Stakes
from agentgraph.training.planner.ancestry import ancestries, leading_to
from agentgraph.training.planner.motifs import (
    DILUTION_PRIOR,
    LIFTS,
    OFFSET_PRIOR,
    OFFSETS,
    Evidence,
    MotifPosterior,
)
from agentgraph.training.planner.observations import Response
from agentgraph.training.planner.probes import Prober
from agentgraph.training.planner.search import climb
from agentgraph.training.planner.surrogate import ProgramSurrogate


def team_of(names, rounds=1):
    return Team([Agent(name, Role(prompt=name), "m") for name in names], rounds=rounds)


def motifs_of(names):
    team = team_of(names)
    problem = SimpleNamespace(evaluator=SimpleNamespace(team=team), space=team.space(), incumbent=None)
    return MotifPosterior(problem, "a", 0.2, random.Random(0), frozenset())


def evidence(links, alone=0.4, lifted=0.9):
    return Evidence(links, np.full(len(links), alone), np.full((len(links), len(LIFTS)), lifted))


def test_a_lone_motifs_odds_follow_bayes_rule():
    motifs = motifs_of("ab")
    prior = motifs.posterior.sum()
    motifs.update(evidence([frozenset({("b", "a")})] * 5), np.array([1.0, 1, 1, 1, 0]), np.ones(5))
    unlifted = expit(logit(0.4) + OFFSETS)
    odds = prior / (1 - prior) * 0.9**4 * 0.1 / np.average(unlifted**4 * (1 - unlifted), weights=OFFSET_PRIOR)
    assert motifs.posterior.sum() == pytest.approx(odds / (1 + odds), rel=1e-4)
    assert motifs.posterior.sum((0, 2)) / motifs.posterior.sum() == pytest.approx(DILUTION_PRIOR)


@pytest.mark.parametrize("planted", [{"ba"}, {"ca", "da"}, {"dc", "ca"}, None])
def test_a_planted_motif_is_recovered_from_random_graphs_and_none_from_noise(planted):
    motifs, draw = motifs_of("abcde"), random.Random(0)
    space, truth = ProgramSpace(team_of("abcde").space()), planted and frozenset(map(tuple, planted))
    graphs = ([edge[:2] for edge in space.dense("a", draw, 4) if draw.random() < 0.6] for _ in range(500))
    programs = (Program(leading_to(space.graphs, "a", links)) for links in graphs)
    links = [ancestries(program, 1, frozenset())["a", 0].links for program in programs]
    right = np.array([draw.random() < (0.9 if truth and truth <= own else 0.4) for own in links], float)
    motifs.update(evidence(links), right, np.ones(len(links)))
    mass = motifs.posterior.sum((1, 2))
    assert mass[motifs.motifs.index(truth)] > 0.9 if truth else mass.max() < 0.05


def test_a_listener_that_is_abler_than_was_thought_is_given_no_motif():
    motifs, inboxes = motifs_of("abc"), [frozenset(), frozenset({("b", "a")}), frozenset({("c", "a")})]
    prior, right = motifs.posterior.sum(), np.tile(np.arange(100) < 58, 3).astype(float)
    motifs.update(evidence([links for links in inboxes for _ in range(100)], 0.4, 0.6), right, np.ones(300))
    assert motifs.posterior.sum() == pytest.approx(prior, abs=0.02)


def test_a_control_is_asked_for_once_a_listener_has_done_well_only_on_one_inbox():
    motifs, fed, control = motifs_of("abc"), frozenset({("b", "a")}), frozenset({("c", "a")})
    motifs.update(evidence([fed] * 100, 0.6, 0.75), (np.arange(100) < 75).astype(float), np.ones(100))
    row = np.array([motifs.motifs.index(fed)])
    again, without = motifs.information(evidence([fed, control], 0.6, 0.75), row).mean((1, 2, 3))
    assert without > 2 * again


@pytest.mark.parametrize(
    ("asked", "author", "read", "rounds", "taken"),
    [
        ("ba", "b", "cb", 1, True),
        ("ba ca", "b", "cb", 1, True),
        ("ba", "c", "dc", 1, False),  # not a sender
        ("ba db", "b", "cb", 1, False),  # it is to read someone else
        ("ba ca dc", "b", "cb", 1, False),  # the c that it read had not read d
        ("ba", "b", "ab", 1, False),
        ("ba", "b", "ab", 2, True),
    ],
)
def test_a_probe_takes_in_a_stored_message_only_where_that_needs_no_new_call(
    asked, author, read, rounds, taken
):
    asked, read = (frozenset(map(tuple, links.split())) for links in (asked, read))
    roster = SimpleNamespace(respondents=[SimpleNamespace(node=author)], usual={})
    seen = SimpleNamespace(roster=roster, team=SimpleNamespace(rounds=rounds))
    prober = Prober(None, SimpleNamespace(observations=seen), random.Random(0))
    assert prober._deepened(asked, "a", [Response(0, 0, read)]) == (asked | read if taken else asked)


def test_turns_with_one_ancestry_share_a_key_and_others_do_not():
    def key(*edges):
        return ancestries(Program(Topology.of(edges)), 1, frozenset())["a", 0].key

    assert key("b -> a", "a -> decision") == key("b -> a", "a -> c", "c -> decision")
    assert key("b -> a", "a -> decision") != key("c -> b", "b -> a", "a -> decision")


def test_the_surrogate_infers_a_pair_that_never_ran_from_its_row_and_column():
    menus = [Menu(name, "model", ("x", "y", "z")) for name in "ab"]
    effects, draw = {"x": 0, "y": 0.1, "z": 0.25}, np.random.default_rng(0)
    base, ease = Program(Topology.of(["a -> b", "b -> decision"])), draw.normal(0, 0.3, 300)
    pairs = {(p, q): base.choosing(menus[0], p).choosing(menus[1], q) for p in effects for q in effects}
    residuals = {
        program: dict(enumerate(effects[p] + effects[q] + ease + draw.normal(0, 0.1, 300)))
        for (p, q), program in pairs.items()
        if (p, q) != ("z", "z")
    }
    surrogate = ProgramSurrogate(residuals, np.ones(300), lambda _: set(), lambda _: 0, menus, anchored=False)
    worst, unseen = surrogate.mean([pairs["x", "x"], pairs["z", "z"]])
    assert unseen - worst == pytest.approx(0.5, abs=0.06)
    variances = surrogate.covariance(list(pairs.values())).diagonal()
    assert variances.argmax() == len(pairs) - 1


def test_the_stakes_are_the_expected_regret_and_fall_on_the_rival_that_may_win():
    draw = np.random.default_rng(0)
    utility = np.stack([np.zeros(40_000), draw.normal(-0.1, 0.1, 40_000), np.full(40_000, -0.01)], 1)
    stakes = Stakes.of(utility, [np.ones(3, bool)])
    assert (stakes.leaders.tolist(), stakes.rivals.tolist()) == ([0], [1])
    assert stakes.regret == pytest.approx(0.1 * (0.2420 - 0.1587), rel=0.05)  # σ (φ(1) − Φ(−1))


def test_a_climb_reaches_the_peak_of_an_additive_utility():
    space = ProgramSpace(team_of("abcd").space())
    wanted = Topology.of(["a -> c", "b -> c", "c -> decision", "d -> decision"])

    def utility(programs):
        return np.array([-0.1 * len(program.topology.edges ^ wanted.edges) for program in programs])

    assert climb(space, Program(space.graphs.shape("none")), utility, random.Random(0)).topology == wanted
