from math import log

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from agentgraph.errors import InputError
from agentgraph.selection.eki import divergence, update
from agentgraph.selection.settings import SELECTORS
from agentgraph.selection.utilities import UTILITIES, utilities

NOISE = 0.1


def normal(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def closed_form(scores):
    s2, r = float(scores.var()), 1 - float(scores.mean())
    return (log(1 + s2 / NOISE) - s2 / (s2 + NOISE) + s2 * r**2 / (s2 + NOISE) ** 2) / 2


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.integers(0, 999), st.integers(1, 5))
def test_eki_is_exact_for_a_linear_forward_map(seed, iterations):
    prior = normal(64, 5, seed=seed) @ normal(5, 5, seed=seed + 1) + 2  # correlated, and off centre
    slopes = 0.1 * normal(3, 5, 1, seed=seed + 2)
    particles = prior.expand(3, -1, -1)
    scores = 0.4 + (particles @ slopes)[..., 0]
    exact = [closed_form(row) for row in scores]
    assert utilities("eki", prior, scores).tolist() == pytest.approx(exact)
    for _ in range(iterations):
        particles = update(particles, 0.4 + (particles @ slopes)[..., 0], NOISE * iterations)
    assert divergence(particles, prior).tolist() == pytest.approx(exact)


@pytest.mark.parametrize(("count", "wins"), [(8, 0.6), (20, 0.95), (256, 1)])
def test_a_task_that_hinges_on_one_edge_outranks_equally_variable_noise(count, wins):
    one_step, iterated, plain = [], [], []
    for seed in range(100):
        particles = normal(count, 36, seed=seed)
        hinge = (particles[:, 0] > particles[:, 0].median()).double()
        scores = torch.stack([hinge, hinge[normal(count, seed=1000 + seed).argsort()]])
        one_step.append(utilities("eki", particles, scores).tolist())
        iterated.append(divergence(update(particles, scores), particles).tolist())
        plain.append(utilities("variance", particles, scores).tolist())
    for worth in (one_step, iterated):
        assert np.mean([signal > noise for signal, noise in worth]) >= wins
    assert all(signal == pytest.approx(noise) for signal, noise in plain)


@pytest.mark.parametrize("selector", SELECTORS)
@pytest.mark.parametrize("count", [4, 64])
def test_a_task_on_which_all_graphs_score_alike_is_worth_nothing(selector, count):
    scores = np.repeat([[0], [0.3], [1]], count, axis=1)
    assert utilities(selector, normal(count, 6), scores).tolist() == pytest.approx([0, 0, 0], abs=1e-9)


def test_settled_and_duplicated_edges_change_nothing():
    edges = normal(200, 4) > 0
    scores = (edges[:, 0] & edges[:, 1])[None]
    padded = torch.cat([edges, edges[:, :1], torch.ones(200, 100, dtype=torch.bool)], 1)
    assert float(utilities("eki", padded, scores)) == pytest.approx(float(utilities("eki", edges, scores)))


@pytest.mark.parametrize("shape", [(5, 9), (30, 4)])
def test_the_rivals_match_their_definitions(shape):
    particles, scores = normal(*shape), normal(1, shape[0], seed=1).sigmoid()
    slopes = (scores - scores.mean()).T * (particles - particles.mean(0))
    information = torch.eye(shape[1]) + slopes.T @ slopes / shape[0] / NOISE
    assert float(utilities("gradient", particles, scores)) == pytest.approx(float(slopes.norm(dim=1).mean()))
    assert float(utilities("fisher", particles, scores)) == pytest.approx(float(information.logdet()))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.sampled_from([*SELECTORS]), st.integers(2, 20), st.integers(0, 6), st.integers(0, 999))
def test_utilities_are_finite_and_never_negative(selector, count, size, seed):
    worth = utilities(selector, normal(count, size, seed=seed) > 0.8, normal(5, count, seed=seed + 1) > 0)
    assert worth.shape == (5,)
    assert (worth.isfinite() & (worth > -1e-9)).all()


def test_bad_input_is_named():
    assert set(UTILITIES) == set(SELECTORS)
    with pytest.raises(InputError, match="Did you mean 'fisher'"):
        utilities("fischer", normal(4, 2), normal(1, 4))
    with pytest.raises(InputError, match=r"scores \[T, J\]"):
        utilities("eki", normal(4, 2), normal(4, 1))
    with pytest.raises(InputError, match="finite"):
        utilities("eki", normal(2, 2), [[1, np.nan]])
