import random
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from agentgraph.team.agent import Agent
from agentgraph.team.roles import Role
from agentgraph.team.team import Team
from agentgraph.training.planner.cast import Cast
from agentgraph.training.planner.chains import CHAINS, Chains
from agentgraph.training.planner.contrast import Contrast
from agentgraph.training.planner.evidence import RIGHT
from agentgraph.training.planner.listening import ListeningModel
from agentgraph.training.planner.reaction import Inboxes, agreement, chance_of
from agentgraph.training.planner.sampler import TaskSampler
from agentgraph.training.planner.solo import SoloModel, Traits, answer_alone


def test_chains_reach_the_conjugate_posterior():
    seen, pooling, noise = torch.tensor([2.0, 1.0, -0.5]), 0.5, 0.25
    chains = Chains([pooling], 3, torch.Generator().manual_seed(0))
    draws = []
    for _ in range(40):
        chains.advance(lambda x: -((x[..., 0] - seen) ** 2) / (2 * noise), 20)
        draws.append(chains.x[..., 0])
    prior = pooling + (1 - pooling) * torch.eye(3)
    covariance = (prior.inverse() + torch.eye(3) / noise).inverse()
    sample = torch.cat(draws[3:])
    assert torch.allclose(sample.mean(0), covariance @ seen / noise, atol=0.04)
    assert torch.allclose(sample.T.cov(), covariance, atol=0.02)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.integers(0, 4), min_size=1, max_size=5), st.integers(0, 4), st.integers(0, 99))
def test_a_listeners_chances_sum_to_one(said, own, seed):
    cast = Cast(Team([Agent(f"a{n}", Role(prompt=""), "m") for n in range(6)]), [{}])
    generator = torch.Generator().manual_seed(seed)
    traits = ListeningModel(cast, SoloModel(len(cast), generator), generator).traits.pick(torch.tensor([5]))
    said, senders = torch.tensor(said)[:, None, None], torch.arange(len(said))[:, None, None]
    odds = torch.randn(CHAINS, 1, generator=generator)
    inboxes = Inboxes(
        senders, senders > 2, said, agreement(said), torch.tensor([[own]]), odds, odds.sigmoid()
    )
    chances = torch.stack(
        [chance_of(torch.tensor(code), traits, inboxes, torch.tensor(4)) for code in range(5)]
    )
    assert (chances > 0).all()
    assert torch.allclose(chances.sum(0), torch.ones(1), atol=1e-4)


def test_the_solo_model_recovers_accuracies_and_a_liar():
    generator = torch.Generator().manual_seed(0)
    truth = Traits(*torch.tensor([[1.5, 0, -1, 1], [2.0] * 4, [1, 1, 1, 0.0], [0.5] * 4, [0.0] * 4]))
    ease, options = torch.randn(300, 1, generator=generator), torch.full((300,), 5)
    table = answer_alone(
        truth, ease, torch.tensor(2), options[:, None], torch.rand(4, 300, 4, generator=generator)
    )
    model = SoloModel(4, generator)
    model.update(table, options, effort=6)
    fitted = Traits(*(trait[:, None] for trait in model.traits))
    accuracy = (fitted.honesty * fitted.odds(model.ease[..., None]).sigmoid()).mean((0, 1))
    assert torch.allclose(accuracy, (table == RIGHT).float().mean(0), atol=0.04)
    assert model.traits.honesty.mean(0)[3] < 0.1


def test_weights_undo_a_skewed_draw_of_tasks():
    values = torch.tensor([1.0] * 10 + [0.0] * 30)
    plain, weighted = [], []
    for seed in range(400):
        problem = SimpleNamespace(lab=SimpleNamespace(team=SimpleNamespace(seed=seed)))
        sampler = TaskSampler(problem, values, adaptive=True)
        sampler._appeal = 1 + 4 * values
        drawn = torch.stack([sampler.draw() for _ in range(20)])
        plain.append(drawn.mean())
        weighted.append((drawn * sampler.weights()).mean())
    assert torch.stack(plain).mean() > 0.4
    assert torch.stack(weighted).mean() == pytest.approx(0.25, abs=0.01)


def test_a_contrast_is_not_fooled_by_trying_failures_first():
    draw = random.Random(0)
    base = {task: float(draw.random() < 0.7) for task in range(2000)}
    redrawn = {task: float(draw.random() < 0.7) for task in base if not base[task] or task < 300}
    contrast = Contrast.of(redrawn, base, swing=1)
    assert sum(redrawn[task] - base[task] for task in redrawn) / len(redrawn) > 0.3
    assert abs(contrast.mean) < 2 * contrast.error < 0.06
