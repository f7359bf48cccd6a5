import random
from functools import partial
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
from agentgraph.training.planner.solo import SoloModel, Traits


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
    solo, who, options = SoloModel(len(cast), generator), torch.tensor([5]), torch.tensor(4)
    traits = ListeningModel(cast, solo, generator).traits.pick(who)
    missed = partial(solo.traits.pick(who).miss_chance, lure=torch.tensor(3), options=options)
    said, senders = torch.tensor(said)[:, None, None], torch.arange(len(said))[:, None, None]
    odds = torch.randn(CHAINS, 1, generator=generator)
    inboxes = Inboxes(
        senders, senders > 2, said, agreement(said), missed(said), torch.tensor([[own]]), odds, odds.sigmoid()
    )
    chances = torch.stack(
        [chance_of(code, traits, inboxes, missed(code), options) for code in torch.arange(5)]
    )
    assert (chances > 0).all()
    assert torch.allclose(chances.sum(0), torch.ones(1), atol=1e-4)


def traits_of(ability, honesty=1.0, silence=0.0):
    values = (ability, 2.0, 0.0, honesty, 0.5, silence)
    return Traits(*torch.broadcast_tensors(*map(torch.tensor, values)))


def fitted(table, weights):
    """The model, and each persona's chance of being right [T, personas] under it."""
    model = SoloModel(table.shape[1], torch.Generator().manual_seed(0))
    model.update(table, torch.full((len(table),), 5), weights, effort=6)
    traits = Traits(*(trait[:, None] for trait in model.traits))
    odds = traits.odds(model.ease[..., None], model.rarity[:, None])
    return model, (traits.honesty * odds.sigmoid()).mean(0)


def answers(truth, tasks):
    generator = torch.Generator().manual_seed(0)
    odds = truth.odds(torch.randn(tasks, 1, generator=generator), 0)
    return truth.answer(
        odds, torch.tensor(2), torch.tensor(5), torch.rand(4, *odds.shape, generator=generator)
    )


@pytest.mark.parametrize("options", [2, 3, 6])
def test_misses_are_drawn_as_often_as_their_chances_say(options):
    traits, lure, options = traits_of(0.0, silence=0.2), torch.tensor(2), torch.tensor(options)
    drawn = traits.miss(lure, options, torch.rand(3, 20_000, generator=torch.Generator().manual_seed(0)))
    chances = traits.miss_chance(torch.arange(options + 1), lure, options)
    assert torch.allclose(drawn.bincount() / len(drawn), chances, atol=0.01)


def test_the_solo_model_recovers_accuracies_a_liar_and_one_who_abstains_when_stuck():
    table = answers(traits_of([1.5, 0, -1, 1], honesty=[1, 1, 1, 0.0], silence=[0, 0.8, 0, 0]), 300)
    model, knows = fitted(table, torch.ones(300))
    assert torch.allclose(knows.mean(0), (table == RIGHT).float().mean(0), atol=0.025)
    assert model.traits.honesty.mean(0)[3] < 0.1
    assert model.traits.silence.mean(0)[1] == pytest.approx(0.8, abs=0.08)


def test_few_trivial_tasks_that_stand_for_many_are_not_given_slips():
    table = torch.cat([answers(traits_of([1.0, 0, -0.5, -1]), 90), torch.full((15, 4), RIGHT)])
    weights = torch.tensor([0.4] * 90 + [4.8] * 15)
    _, knows = fitted(table, weights)
    assert knows[90:].min() > 0.95
    assert torch.allclose(weights @ knows, weights @ (table == RIGHT).float(), atol=0.02 * weights.sum())


def sampler_of(pool, seed):
    return TaskSampler(
        SimpleNamespace(evaluator=SimpleNamespace(team=SimpleNamespace(seed=seed))), pool, True
    )


def test_weights_undo_a_skewed_draw_of_tasks():
    values = torch.tensor([1.0] * 20 + [0.0] * 60)
    plain, weighted = [], []
    for seed in range(400):
        pool = values[torch.randperm(len(values), generator=torch.Generator().manual_seed(seed))]
        sampler = sampler_of(pool, seed)
        opening = [sampler.draw() for _ in range(8)]
        sampler._appeal = 1 + 6 * pool.double()
        drawn = torch.stack(opening + [sampler.draw() for _ in range(24)])
        plain.append(drawn.mean())
        weighted.append(drawn @ sampler.weights() / sampler.weights().sum())
    assert torch.stack(plain).mean() > 0.4
    assert torch.stack(weighted).mean() == pytest.approx(0.25, abs=0.01)


def test_tasks_of_even_appeal_come_in_order_with_even_weights():
    sampler = sampler_of(range(50), 0)
    assert [sampler.draw() for _ in range(50)] == list(range(50))
    assert sampler.weights().tolist() == [1] * 50


def test_a_contrast_is_not_fooled_by_trying_failures_first():
    draw = random.Random(0)
    base = {task: float(draw.random() < 0.7) for task in range(2000)}
    redrawn = {task: float(draw.random() < 0.7) for task in base if not base[task] or task < 300}
    contrast = Contrast.of(redrawn, base, swing=1)
    assert sum(redrawn[task] - base[task] for task in redrawn) / len(redrawn) > 0.3
    assert abs(contrast.mean) < 2 * contrast.error < 0.06
