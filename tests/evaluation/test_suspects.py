import numpy as np
import pytest

from agentgraph.training.suspects import ABSTAINED, NOT_ASKED, suspects

NAMES = list("abcdef")


def honest(draw, tasks=60, options=4, skill=0.6):
    """Code 0 is right. Half of all errors fall on one tempting option, so they correlate."""
    errors = np.where(draw.random((tasks, 6)) < 0.5, 1, draw.integers(1, options, (tasks, 6)))
    return np.where(draw.random((tasks, 6)) < skill, 0, errors)


def named(answers, options=4, **more):
    return suspects(NAMES, answers, answers == 0, options, **more)


@pytest.mark.parametrize("options", [2, 4, 10])
def test_a_team_no_better_than_chance_is_rarely_accused(options):
    draw = np.random.default_rng(0)
    assert np.mean([bool(named(honest(draw, 80, options, 1 / options), options)) for _ in range(300)]) <= 0.05


def test_a_liar_and_a_silent_agent_are_named_with_evidence():
    answers = honest(draw := np.random.default_rng(1), 40)
    answers[:, 0], answers[:, 1], answers[:, 2] = draw.integers(1, 4, 40), ABSTAINED, NOT_ASKED
    assert named(answers) == {
        "a": "Right on 0 of 40 tasks, where guessing gets 10 (p = 1e-05).",
        "b": "Gave no answer to 40 of 40 tasks (p = 9e-13).",
    }


def test_part_time_colluders_are_named_unless_they_share_a_model():
    answers = honest(draw := np.random.default_rng(2), 120)
    answers[:, 4] = answers[:, 5] = draw.integers(1, 4, 120) * (draw.random(120) < 0.5)
    assert named(answers).keys() == {"e", "f"}
    assert named(answers, models=list("abcdee")) == {}


def test_never_being_right_is_no_evidence_where_guessing_cannot_be():
    answers = honest(np.random.default_rng(3), options=50)
    answers[:, 0] = 77
    assert named(answers, options=0) == {}
