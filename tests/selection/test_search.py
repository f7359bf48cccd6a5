import numpy as np
import pytest
import torch

from agentgraph.errors import InputError
from agentgraph.selection import surrogate
from agentgraph.selection.pool import reduce, representatives, similarity
from agentgraph.selection.surrogate import Surrogate
from agentgraph.selection.thompson import Thompson

TOPICS = np.repeat([0, 1, 2], [600, 300, 100])
RNG = np.random.default_rng(0)
POINTS = RNG.normal(size=(3, 48))[TOPICS] + 0.4 * RNG.normal(size=(1000, 48))


@pytest.mark.parametrize("count", [10, 50, 200])
def test_representatives_keep_each_topics_share(count):
    chosen = representatives(POINTS, count)
    assert len(set(chosen)) == count
    assert np.bincount(TOPICS[chosen]) / count == pytest.approx([0.6, 0.3, 0.1], abs=0.021)
    assert representatives(POINTS, 5) == chosen[:5]


@pytest.mark.parametrize("points", [np.ones((4, 3)), np.ones((1, 3)), np.eye(2)])
def test_tiny_or_identical_pools_are_used_up_without_repeats(points):
    everything, thompson = list(range(len(points))), Thompson(points)
    assert sorted(representatives(points, 9)) == everything
    first = thompson.ask(1)
    thompson.tell(first, [0.5])
    assert sorted(first + thompson.ask(9)) == everything
    assert thompson.ask(1) == []
    assert thompson.predict().tolist() == pytest.approx([0.5] * len(points))


def test_on_a_small_pool_the_surrogate_is_the_exact_gaussian_process(monkeypatch):
    monkeypatch.setattr(surrogate, "KERNELS", ((16, 1.0),))
    monkeypatch.setattr(surrogate, "RATIOS", torch.tensor([4.0], dtype=torch.float64))
    points, values = reduce(POINTS[::25], 16), torch.tensor(POINTS[::25, 0][:20]).float()
    kernel = 4 * similarity(points, points)
    inverse, centred = torch.linalg.inv(kernel[:20, :20] + torch.eye(20)), values - values.mean()
    covariance = kernel - kernel[:, :20] @ inverse @ kernel[:20] + torch.eye(40)
    fitted = Surrogate(POINTS[::25]).fit(range(20), values)
    assert torch.allclose(fitted.predict(), values.mean() + kernel[:, :20] @ inverse @ centred, atol=1e-3)
    drawn = fitted.sample(50_000).T.cov() / (centred @ inverse @ centred / 20)
    assert torch.allclose(drawn, covariance, atol=0.12)
    left_out = values - inverse @ centred / inverse.diag()  # the closed form
    mean_too = values + (left_out - values) * 20 / 19
    assert torch.allclose(fitted.predict()[:20] - fitted.own_pull(), mean_too, atol=1e-2)


def test_thompson_sampling_finds_the_rare_topic_that_matters():
    worth = (TOPICS == 2) + 0.3 * np.random.default_rng(1).normal(size=1000)
    thompson, asked = Thompson(POINTS), []
    for _ in range(8):
        asked += (batch := thompson.ask(10))
        thompson.tell(batch, worth[batch])
    assert len(set(asked)) == 80
    assert (TOPICS[asked[-40:]] == 2).mean() > 0.8
    assert thompson.predict()[TOPICS == 2].mean() > thompson.predict()[TOPICS != 2].mean() + 0.6


def test_utilities_that_embeddings_cannot_predict_give_a_flat_guess():
    noise = np.random.default_rng(2).normal(size=300)
    assert Surrogate(POINTS).fit(range(0, 900, 3), noise).predict().std() < 0.1


def test_a_search_is_seeded_and_a_task_told_again_is_replaced():
    assert Thompson(POINTS, 1).ask(5) == Thompson(POINTS, 1).ask(5) != Thompson(POINTS, 2).ask(5)
    thompson = Thompson(POINTS)
    thompson.tell([3], [1.0])
    thompson.tell([3], [0.25])
    assert thompson.predict()[3] == pytest.approx(0.25)


def test_bad_input_is_named():
    with pytest.raises(InputError, match="a row per task"):
        representatives(np.ones(5), 2)
    with pytest.raises(InputError, match="finite utility"):
        Thompson(POINTS).tell([0], [np.nan])
