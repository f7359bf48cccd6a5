import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest

from agentgraph import stats

DRAWS = 2000


def scores(kind, draw, tasks, mean):
    if kind == "binary":
        return draw.random(tasks) < mean
    if kind == "skewed":  # as when an attack costs a steady share of what a good team gets right
        return (draw.random(tasks) < 0.94) * mean / 0.94
    ease = draw.beta(2 * mean, 2 * (1 - mean), tasks)
    return ease if kind == "graded" else draw.random((tasks, 12)) < ease[:, None]


@pytest.mark.parametrize(
    ("kind", "tasks", "mean"),
    [(kind, *size) for kind in ("binary", "graded", "clustered") for size in ((40, 0.6), (200, 0.9))]
    + [("skewed", 200, 0.6)],
)
def test_intervals_cover_the_truth_93_to_97_percent_of_the_time(kind, tasks, mean):
    draw = np.random.default_rng(0)
    found = [stats.interval(scores(kind, draw, tasks, mean)) for _ in range(DRAWS)]
    assert 0.93 <= np.mean([estimate.low <= mean <= estimate.high for estimate in found]) <= 0.97


@pytest.mark.parametrize("tasks", [20, 50, 80])
def test_the_lower_bound_holds_where_errors_are_only_a_handful(tasks):
    draw = np.random.default_rng(3)
    assert (
        np.mean([stats.interval(scores("skewed", draw, tasks, 0.6)).low > 0.6 for _ in range(DRAWS)]) < 0.05
    )


@pytest.mark.parametrize("kind", ["binary", "graded", "clustered"])
def test_paired_intervals_cover_the_true_difference(kind):
    draw, covered = np.random.default_rng(1), []
    for _ in range(DRAWS):
        first, second = scores(kind, draw, 100, 0.7), scores(kind, draw, 100, 0.6)
        second[same] = first[same := draw.random(100) < 0.5]
        gap = stats.paired(first, second)
        covered.append(gap.low <= 0.05 <= gap.high)
    assert 0.93 <= np.mean(covered) <= 0.97


def test_a_difference_of_the_detectable_size_is_found_four_times_in_five():
    draw = np.random.default_rng(2)

    def test(gap):
        wins = draw.choice([1, 0, -1], 500, p=[0.1 + gap / 2, 0.8, 0.1 - gap / 2])
        return stats.paired(wins > 0, wins < 0)

    size = np.mean([test(0).detectable for _ in range(50)])
    assert np.mean([test(size).clear for _ in range(1000)]) == pytest.approx(0.8, abs=0.04)
    assert np.mean([test(0).clear for _ in range(DRAWS)]) <= 0.06


@pytest.mark.parametrize(("right", "tasks"), [(0, 10), (1, 1), (7, 10), (153, 153), (81, 263)])
def test_right_or_wrong_scores_get_wilsons_interval(right, tasks):
    estimate = stats.interval(np.arange(tasks) < right)
    assert (estimate.low, estimate.high) == pytest.approx(
        binomtest(right, tasks).proportion_ci(method="wilson")
    )


def test_repeats_and_gaps_do_not_count_as_tasks():
    once = np.arange(30) < 20
    assert (
        stats.interval(np.tile(once[:, None], 9)) == stats.interval(once) == stats.interval([*once, np.nan])
    )
    assert stats.paired([1, np.nan, 1], [0, 0, np.nan]).n == 1


def test_three_wins_prove_nothing():
    assert not stats.paired([1, 1, 1], [0, 0, 0]).clear


def test_holm():
    assert stats.holm([0.01, 0.04, 0.03, 0.005, 0.6]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.6])
    assert stats.holm([]) == []


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1)), min_size=1, max_size=40))
def test_intervals_hold_their_value_and_differences_are_antisymmetric(pairs):
    first, second = zip(*pairs, strict=True)
    estimate, gap, back = stats.interval(first), stats.paired(first, second), stats.paired(second, first)
    assert 0 <= estimate.low <= estimate.value <= estimate.high <= 1
    assert -1 <= gap.low <= gap.value <= gap.high <= 1
    assert (gap.low, gap.p) == pytest.approx((-back.high, back.p))
