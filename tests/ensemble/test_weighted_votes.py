import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentgraph.ensemble.dfpe import DFPE
from agentgraph.ensemble.stack import Stack
from agentgraph.ensemble.subjects import PseudoSubjects
from agentgraph.ensemble.voting import Ballots, Vote, heaviest


def panel(accuracy, tasks, seed=0):
    """Independent models on tasks whose gold answer is always `A`."""
    random = np.random.default_rng(seed)
    shape = (tasks, np.shape(accuracy)[-1])
    return np.where(random.random(shape) < accuracy, "A", random.choice(list("BCD"), shape)).astype(object)


def exact(*right, tasks=10):
    return np.where(np.arange(tasks)[:, None] < right, "A", "B")


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(st.sampled_from(["A", "B", "C", None]), st.sampled_from([0, 0.1, 0.2, 0.3])), min_size=1
    )
)
def test_the_array_vote_agrees_with_the_single_vote(votes):
    answers, weights = zip(*votes, strict=True)
    assert set(Ballots([answers]).leaders(np.array([weights]))[0]) == set(heaviest(answers, weights))


def test_ties_fall_by_seed_not_by_seat_and_share_credit():
    picks = Vote().predict([["A", "B"]] * 200)
    assert picks == Vote().predict([["B", "A"]] * 200) != Vote(seed=1).predict([["A", "B"]] * 200)
    assert 70 < picks.count("A") < 130
    assert Vote().credit([["A", "B", None], [None, np.nan, None], ["A", "A", "B"]], "AAA").tolist() == [
        0.5,
        0,
        1,
    ]


def test_dfpe_drops_the_worst_and_weighs_exponentially():
    expected = np.exp(5 * np.array([0.9, 0.6, 0.5, -np.inf]))
    assert DFPE().fit(exact(9, 6, 5, 1), "A" * 10).weights_ == pytest.approx(expected / expected.sum())
    assert (DFPE("balanced").fit(exact(9, 6, 5, 1), "A" * 10).weights_ > 0).tolist() == [
        True,
        True,
        False,
        False,
    ]


def test_dfpe_keeps_the_best_of_each_fingerprint_cluster():
    replies = np.array([[1, 0.03], [1, 0], [0, 1], [0, 0], [0, 0]])  # the first two are 4.5e-4 apart
    embeddings = dict.fromkeys(range(10), replies)

    def chosen(eps):
        vote = DFPE(quantile=0, eps=eps).fit(
            exact(60, 61, 50, 50, 50, tasks=100), "A" * 100, embeddings=embeddings
        )
        return np.flatnonzero(vote.weights_).tolist()

    assert chosen(1e-4) == [0, 1, 2, 3, 4]
    assert chosen(1e-3) == [1, 2, 3, 4]


@pytest.mark.parametrize("method", [DFPE, Stack])
def test_specialists_lead_their_subjects_and_unseen_subjects_use_overall_weights(method):
    subjects = ["law"] * 300 + ["maths"] * 300
    answers = panel(np.repeat([[0.9, 0.3, 0.4], [0.3, 0.9, 0.4]], 300, axis=0), 600)
    vote = method().fit(answers, "A" * 600, subjects)
    assert vote.predict([["x", "y", "z"]] * 2, ["law", "maths"]) == ["x", "y"]
    assert (vote.weights(["art", None], (2, 3)) == vote.weights_).all()


@pytest.mark.parametrize("method", [DFPE, Stack])
def test_a_model_is_not_blamed_for_tasks_that_it_never_saw(method):
    answers = panel([0.95, 0.5, 0.5, 0.4], 300)
    answers[40:, 0] = None
    assert method().fit(answers, "A" * 300, asked=np.not_equal(answers, None)).weights_.argmax() == 0


def test_stack_approaches_the_optimal_weights_of_independent_voters():
    accuracy = np.array([0.8, 0.6, 0.5, 0.4])
    weights = Stack().fit(panel(accuracy, 8000), "A" * 8000).weights_
    assert weights == pytest.approx(np.log(3 * accuracy / (1 - accuracy)), abs=0.25)


def test_stack_discounts_copies_and_silences_a_liar():
    def pool(seed):
        answers = panel([0.55, 0.6, 0.6, 0.6], 1000, seed)[:, [0, 0, 0, 0, 1, 2, 3]]
        return np.column_stack([answers, np.full(1000, "B")])

    stack, dfpe = (method().fit(pool(0), "A" * 1000) for method in (Stack, DFPE))
    assert stack.weights_[-1] == 0
    assert stack.score(pool(1), "A" * 1000) > dfpe.score(pool(1), "A" * 1000) + 0.1


def test_stack_is_sound_with_five_labels_per_subject():
    accuracy, subjects = np.linspace(0.55, 0.65, 7), [f"s{at % 10}" for at in range(2000)]
    test = (panel(accuracy, 2000, 9), "A" * 2000, subjects)
    for seed in range(3):
        assert (
            Stack().fit(panel(accuracy, 50, seed), "A" * 50, subjects[:50]).score(*test)
            > Vote().score(*test) - 0.01
        )


def test_stack_keeps_the_most_useful_models_when_gated():
    stack = Stack(max_models=3).fit(panel([0.3, 0.8, 0.35, 0.7, 0.3, 0.75], 400), "A" * 400, ["a", "b"] * 200)
    assert np.flatnonzero(stack.weights(["a", "b", None], (3, 6)).any(0)).tolist() == [1, 3, 5]


@pytest.mark.parametrize("method", [Vote, DFPE, Stack])
@pytest.mark.parametrize("answers", [[[None, None]], [["B", "B"]], [["A", "A"]]])
def test_labels_that_tell_nothing_leave_a_plain_vote(method, answers):
    weights = method().fit(answers, "A").weights_
    assert weights[0] == pytest.approx(weights[1]) and weights[0] > 0


def test_pseudo_subjects_find_dense_regions_and_survive_json():
    random = np.random.default_rng(0)
    centres = np.eye(16)
    questions = np.repeat(centres[:3], [40, 30, 5], axis=0) + 0.05 * random.normal(size=(75, 16))
    topics = PseudoSubjects.from_state(json.loads(json.dumps(PseudoSubjects().fit(questions).state())))
    assert topics.predict(centres[:4]) == ["topic 1", "topic 2", "other", "other"]
    assert PseudoSubjects().fit(questions[:5]).predict(centres[:1]) == ["other"]


def test_identical_wording_merges_only_models_that_agree():
    vote = DFPE(quantile=0).fit(exact(9, 9, 6), "A" * 10, embeddings={0: np.ones((3, 2))})
    assert (vote.weights_ > 0).tolist() == [True, False, True]


def test_more_replies_are_embedded_only_where_models_might_merge():
    replies = np.array([np.eye(2)] * 40 + [np.ones((2, 2))] * 40)
    found = DFPE().sample_replies(lambda rows: replies[rows], ["apart"] * 40 + ["alike"] * 40, most=20)
    assert sorted(found) == [0, 10, 20, 30, *range(40, 80, 2)]
