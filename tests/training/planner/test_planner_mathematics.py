from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from agentgraph.training.planner.ability import Ability, AbilityModel
from agentgraph.training.planner.listening import Inboxes, ListeningModel
from agentgraph.training.planner.mcmc import Chains
from agentgraph.training.planner.observations import RIGHT, UNSEEN, WRONG, Response
from agentgraph.training.sampler import TaskSampler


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


def traits_of(level, honesty=1.0, silence=0.0):
    values = (level, 2.0, 0.0, honesty, 0.5, silence)
    return Ability(*torch.broadcast_tensors(*map(torch.tensor, values)))


def fitted(table, weights, sweeps=24):
    """The model, and each respondent's chance of being right [T, respondents] under it."""
    model = AbilityModel(table.shape[1], torch.Generator().manual_seed(0))
    model.update(table, torch.full((len(table),), 5), weights, sweeps)
    traits = Ability(*(trait[:, None] for trait in model.traits))
    return model, traits.knows(model.difficulty[..., None], model.rarity[:, None]).mean(0)


def answers(truth, tasks):
    generator = torch.Generator().manual_seed(0)
    knows = truth.knows(torch.randn(tasks, 1, generator=generator), 0)
    dice = torch.rand(4, *knows.shape, generator=generator)
    return truth.miss(torch.tensor(WRONG), torch.tensor(5), dice).masked_fill(dice[3] < knows, RIGHT)


def listening(count):
    class Roster(list):
        judges = torch.zeros(count, dtype=torch.bool)

    return ListeningModel(Roster(range(count)), torch.Generator().manual_seed(0))


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.integers(0, 5), max_size=5), st.integers(UNSEEN, 5))
def test_a_listeners_chances_sum_to_one(said, own):
    table = torch.tensor([[own, RIGHT]])
    ability, _ = fitted(table, torch.ones(1), sweeps=1)
    inboxes = Inboxes([Response(0, 0, said=tuple(said), answer=code) for code in range(6)], table, ability)
    chances = inboxes.chance(listening(2).manner.pick(inboxes.who))
    assert (chances >= 0).all()
    assert torch.allclose(chances.sum(1), torch.ones(1), atol=0.03 if said else 1e-4)


def test_the_listening_model_recovers_a_follower_a_checker_and_one_who_answers_afresh():
    truth, draw = traits_of([0.0, 0, 0]), np.random.default_rng(0)
    table, tasks = answers(truth, 150), range(150)
    ability, knows = fitted(table, torch.ones(150), sweeps=8)

    def reply(who, task, said):
        own = int(table[task, who])
        afresh = RIGHT if draw.random() < knows[task, who] else int(draw.integers(WRONG, 6))
        return [said if draw.random() < 0.7 else own, RIGHT if said == RIGHT else own, afresh][who]

    shown = [(who, task, int(draw.choice([RIGHT, 3]))) for who in range(3) for task in tasks]
    responses = [
        Response(who, task, said=(said,), answer=reply(who, task, said)) for who, task, said in shown
    ]
    model, nothing = listening(3), torch.zeros(len(responses))
    model.update(Inboxes(responses, table, ability), nothing + 1, nothing, nothing, 300)
    redraw, conformity, _, checking, _ = (trait.mean(0) for trait in model.manner)
    assert conformity[0] == pytest.approx(0.7, abs=0.1) and conformity[1:].max() < 0.15
    assert checking[1] > 0.8 and checking[[0, 2]].max() < 0.2
    assert redraw[2] > 0.7 and redraw[1] < 0.15


@pytest.mark.parametrize("options", [2, 3, 6])
def test_misses_are_drawn_as_often_as_their_chances_say(options):
    traits, distractor, options = traits_of(0.0, silence=0.2), torch.tensor(2), torch.tensor(options)
    drawn = traits.miss(
        distractor, options, torch.rand(3, 20_000, generator=torch.Generator().manual_seed(0))
    )
    chances = traits.miss_chance(torch.arange(options + 1), distractor, options)
    assert torch.allclose(drawn.bincount() / len(drawn), chances, atol=0.01)


def test_the_ability_model_recovers_accuracies_a_liar_and_one_who_abstains_when_stuck():
    table = answers(traits_of([1.5, 0, -1, 1], honesty=[1, 1, 1, 0.0], silence=[0, 0.8, 0, 0]), 300)
    model, knows = fitted(table, torch.ones(300))
    assert torch.allclose(knows.mean(0), (table == RIGHT).float().mean(0), atol=0.025)
    assert model.traits.honesty.median(0).values[3] < 0.1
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
