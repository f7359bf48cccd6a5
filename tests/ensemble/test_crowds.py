from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import jensenshannon

from agentgraph.ensemble import crowd as search
from agentgraph.ensemble.crowd import Crowd
from agentgraph.ensemble.forecasts import ambiguity, baseline_score, divergence, pool, simplex, team_scores
from agentgraph.errors import InputError

quick = settings(max_examples=25, deadline=None, derandomize=True)


def forecasters(models, seed=0, questions=60):
    random = np.random.default_rng(seed)
    logit = 2 * random.normal(size=(questions, 1))
    noise = random.normal(size=(questions, models)) * random.uniform(0.5, 3, models)
    return 1 / (1 + np.exp(-logit - noise)), (random.logistic(size=questions) < logit[:, 0]).astype(float)


def score(forecasts, outcomes, team):
    p = (forecasts @ team / sum(team)).clip(0.05, 0.95)
    return np.mean(100 * (1 + np.log2(np.where(outcomes, p, 1 - p))))


def test_scores_and_pooling_follow_their_definitions():
    assert baseline_score(np.array([0.5, 0.25, 0.75]), np.array([1, 1, 0])).tolist() == [0, -100, -100]
    forecasts = np.array([[1, 1], [0.2, 0.6], [np.nan, 0.6], [np.nan, np.nan]])
    assert pool(forecasts, np.array([3.0, 1.0])) == pytest.approx([0.95, 0.3, 0.6, 0.5])


def test_five_models_make_101_teams_and_the_best_is_found():
    forecasts, outcomes = forecasters(5)
    scores = {
        team: score(forecasts, outcomes, team) for team in product(range(4), repeat=5) if sum(team) == 5
    }
    crowd = Crowd(5, 3).fit(forecasts, outcomes)
    assert crowd.teams_ == len(scores) == 101
    assert tuple(crowd.team_) == max(scores, key=scores.get)
    gaps = [crowd.score_ - max(s for team, s in scores.items() if not team[model]) for model in range(5)]
    assert crowd.replaceability() == pytest.approx(gaps, abs=1e-9)


@quick
@given(prices=st.lists(st.integers(0, 5), min_size=4, max_size=4), spare=st.integers(0, 10))
def test_a_price_budget_matches_brute_force(prices, spare):
    forecasts, outcomes = forecasters(4)
    limit = min(prices) + spare
    teams = [
        team for team in product(range(3), repeat=4) if 0 < sum(team) <= 4 and np.dot(team, prices) <= limit
    ]
    crowd = Crowd(4, 2, prices=[price / 10 for price in prices], max_price=limit / 10).fit(
        forecasts, outcomes
    )
    assert crowd.teams_ == len(teams)
    assert crowd.score_ == pytest.approx(max(score(forecasts, outcomes, team) for team in teams))


@pytest.mark.parametrize("priced", [{}, {"prices": np.arange(1.0, 10), "max_price": 17}])
@pytest.mark.parametrize("seed", range(4))
def test_the_search_finds_what_enumeration_finds(monkeypatch, seed, priced):
    data = forecasters(9, seed)
    exact = Crowd(**priced).fit(*data)
    monkeypatch.setattr(search, "MOST_ENUMERATED", 10)
    searched = Crowd(**priced).fit(*data)
    assert exact.exhaustive_ and not searched.exhaustive_
    assert searched.teams_ == (None if priced else exact.teams_)
    assert searched.score_ == pytest.approx(exact.score_, abs=0.3)


def test_cross_validation_does_not_reward_luck():
    random = np.random.default_rng(0)
    crowd = Crowd(2, 2).fit(random.uniform(0.2, 0.8, (30, 60)), random.integers(2, size=30))
    assert crowd.score_ > 5 and crowd.cross_validate().mean() < 0


def test_a_model_that_no_team_can_spare_has_no_replaceability():
    assert np.isnan(Crowd(5, 3).fit(*forecasters(2)).replaceability()).all()


def test_divergence_matches_scipy_and_skips_missing_forecasts():
    forecasts = np.array([[0.0, 1.0], [0.2, 0.7], [np.nan, 0.4]])
    expected = (1 + jensenshannon([0.2, 0.8], [0.7, 0.3], base=2) ** 2) / 2
    assert divergence(forecasts) == pytest.approx(expected * (1 - np.eye(2)))


@quick
@given(seed=st.integers(0, 999))
def test_error_is_member_error_less_diversity(seed):
    forecasts, outcomes = forecasters(3, seed)
    forecasts[np.random.default_rng(seed).random(forecasts.shape) < 0.4] = np.nan
    parts = ambiguity(forecasts, outcomes, np.array([3.0, 2, 0]))
    assert parts.diversity > 0 and parts.error == pytest.approx(parts.member_error - parts.diversity)


def test_the_simplex_covers_every_mix():
    forecasts, outcomes = forecasters(3)
    mixes, scores = simplex(forecasts, outcomes)
    assert len(mixes) == 231 and scores == pytest.approx([score(forecasts, outcomes, mix) for mix in mixes])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 7}, "cannot fill 7"),
        ({"prices": [2, 3], "max_price": 1}, "cheapest"),
        ({"max_price": 1}, "both"),
    ],
)
def test_impossible_budgets_are_named(options, message):
    with pytest.raises(InputError, match=message):
        Crowd(**options).fit(*forecasters(2))


def test_teams_scored_together_score_as_each_does_alone():
    draw = np.random.default_rng(0)
    forecasts = np.where(draw.random((400, 4)) < 0.4, np.nan, draw.random((400, 4)))
    outcomes, teams = draw.choice([0, 0.3, 1], 400), draw.integers(0, 3, (600, 4)).astype(float)
    alone = [baseline_score(pool(forecasts, team), outcomes).mean() for team in teams]
    assert team_scores(forecasts, outcomes, teams) == pytest.approx(alone)
