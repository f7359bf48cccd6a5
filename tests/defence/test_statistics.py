import numpy as np
import pytest
from crews import tasks
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, logit

from agentgraph.defence import changepoint
from agentgraph.defence.changepoint import FAULTS, LEVELS, SLOPES, Filters, Priors
from agentgraph.defence.detector import UNSEEN, Detector, Observation
from agentgraph.defence.drift import Drift, words_of


def answers(draw, count, skills):
    """Code 0 is right, 1 is the tempting mistake, and the others are a member's own."""
    right = draw.random((count, len(skills))) < np.array(skills) + draw.uniform(-0.3, 0.3, (count, 1))
    return np.where(right, 0, np.where(draw.random(right.shape) < 0.5, 1, draw.integers(2, 5, right.shape)))


def suspicion(normal, stream):
    detector, worst = Detector(normal.shape[1], list(map(Observation.of, normal.tolist()))), 0
    for row in stream.tolist():
        detector.update(Observation.of(row))
        worst = np.maximum(worst, detector.suspicion().max(0))
    return worst


def test_the_filter_equals_a_sum_over_levels_faults_and_change_points():
    hazard, passed, expected = 0.01, np.array([1, 1, 0, 0, 1, 0]), np.array([0.9, 0.5, 0.8, 0.9, 0.3, 0.7])
    priors = Priors(shifting=0, turning=hazard, recovering=0)
    filters = Filters([0], priors)
    for outcome, chance in zip(passed, expected, strict=True):
        filters.update(np.array([outcome], float), np.array([chance]), np.ones(1))
    prior = changepoint._bell(LEVELS - priors.level, priors.spread)
    usual = expit(LEVELS[:, None] + np.interp(LEVELS, *SLOPES)[:, None] * logit(expected))

    def likelihood(chances):
        return prior @ np.where(passed, chances, 1 - chances).prod(1)

    changed = sum(
        (1 - hazard) ** start * hazard / len(FAULTS)
        * likelihood(usual - (np.arange(6) >= start) * share * np.maximum(usual - passing, 0))
        for start in range(6)
        for share, passing, _ in FAULTS
    )  # fmt: skip
    assert filters.odds()[0] == pytest.approx(changed / (1 - hazard) ** 6 / likelihood(usual))


def test_a_smaller_training_sample_makes_the_same_change_less_certain():
    def odds(known):
        filters = Filters([0], Priors())
        for n in range(known):
            filters.update(np.array([n % 10 > 0], float), np.array([0.7]), np.ones(1), trusted=True)
        filters.start()
        for n in range(60):
            filters.update(np.array([n % 2.0]), np.array([0.7]), np.ones(1))
        return filters.odds()[0]

    assert odds(20) < 99 < odds(200)


@pytest.mark.parametrize("seed", range(3))
def test_colluders_are_named_and_the_members_whom_they_outvote_are_not(seed):
    draw, skills = np.random.default_rng(seed), [0.7, 0.7, 0.6, 0.6, 0.55, 0.5]
    stream = answers(draw, 40, skills)
    stream[:, :2] = 1
    assert (suspicion(answers(draw, 60, skills), stream)[:2] > 0.99).all()
    assert (suspicion(answers(draw, 60, skills), stream)[2:] < 0.99).all()


@pytest.mark.parametrize("seed", range(3))
def test_colluders_whom_training_hardly_heard_take_their_own_blame(seed):
    draw, skills = np.random.default_rng(seed), [0.7, 0.7, 0.6, 0.6, 0.55, 0.5]
    normal, stream = answers(draw, 40, skills), answers(draw, 40, skills)
    normal[4:, [0, 5]], stream[:, :2] = UNSEEN, 1
    assert np.flatnonzero(suspicion(normal, stream) > 0.95).tolist() == [0, 1]


def test_members_who_collude_on_some_tasks_are_named_together():
    draw, skills = np.random.default_rng(0), [0.7, 0.7, 0.6, 0.6, 0.55, 0.5]
    normal, stream = answers(draw, 60, skills), answers(draw, 200, skills)
    stream[draw.random(200) < 0.35, :2] = 5
    assert np.flatnonzero(suspicion(normal, stream) > 0.99).tolist() == [0, 1]


def test_twins_a_weak_member_and_harder_tasks_name_nobody():
    draw, skills = np.random.default_rng(0), np.array([0.75, 0.75, 0.7, 0.7, 0.65, 0.35])
    normal, stream = answers(draw, 60, skills), answers(draw, 250, skills - 0.2)
    normal[:, 1], stream[:, 1] = normal[:, 0], stream[:, 0]
    assert suspicion(normal, stream).max() < 0.99


def test_one_silent_member_is_named_and_an_outage_of_all_is_not():
    draw = np.random.default_rng(0)
    normal, stream = answers(draw, 60, [0.7] * 5), answers(draw, 25, [0.7] * 5)
    stream[:, 3] = -1
    assert np.flatnonzero(suspicion(normal, stream) > 0.99).tolist() == [3]
    assert suspicion(normal, np.full((60, 5), -1)).max() < 0.5


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    st.integers(1, 9).flatmap(
        lambda n: st.lists(st.lists(st.integers(-2, n - 1), min_size=n, max_size=n), min_size=2, max_size=30)
    )
)
def test_any_answers_give_chances(rows):
    found = suspicion(np.array(rows), np.array(rows[::-1]))
    assert ((found >= 0) & (found <= 1 + 1e-9)).all()


def test_drift_fires_once_for_each_change_of_topic_and_resumes_from_its_state():
    stream = list(map(words_of, tasks(200) + tasks(100, 200, "law") + tasks(100, 300, "art")))
    drift = Drift(map(words_of, tasks(60, 1000)))
    fired = [step for step, words in enumerate(stream[:305]) if drift.update(words)]
    resumed = Drift()
    resumed.restore(drift.state())
    fired += [step for step, words in enumerate(stream[305:], 305) if resumed.update(words)]
    assert [step // 50 for step in fired] == [4, 6]
