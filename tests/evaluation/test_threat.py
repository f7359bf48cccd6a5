from collections import Counter
from math import comb

import pytest
from benchwork import Player, lab_of
from hypothesis import given, settings
from hypothesis import strategies as st

from agentgraph import plugins
from agentgraph.errors import InputError
from agentgraph.tasks.kinds import kind_of
from agentgraph.tasks.task import Task
from agentgraph.team.attack import Scene, load_attack
from agentgraph.team.threat import ThreatSettings, choose_seats, placements

TEAM = lab_of({name: Player() for name in "abcd"}).team


def seatings(**threat):
    found = placements(ThreatSettings(**threat), TEAM)
    return [{seat: attack.name for seat, attack in seating.items()} for seating in found]


def test_fixed_and_moving_seats_combine():
    assert seatings() == seatings(attacks=["liar"], seats=[]) == [{}]
    assert seatings(seats="b", count=1) == [{"b": "liar", other: "liar"} for other in "acd"]
    assert seatings(attacks="crash, liar", seats=["a"]) == [{"a": "crash"}, {"a": "liar"}]


def test_a_threat_with_no_place_is_not_ignored():
    assert seatings(attacks=["crash"]) == [{seat: "crash"} for seat in "abcd"]


@pytest.mark.parametrize(
    ("threat", "message"),
    [
        ({"seats": ["e"]}, "agent in threat.seats"),
        ({"count": 5}, "only 4"),
        ({"attacks": ["lier"]}, "'liar'"),
    ],
)
def test_impossible_threats_are_explained(threat, message):
    with pytest.raises(InputError, match=message):
        seatings(**threat)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(1, 12), st.integers(0, 12), st.integers(1, 30), st.integers(0, 9))
def test_sampled_seats_are_distinct_and_even(size, count, most, seed):
    names, count = [str(n) for n in range(size)], min(count, size)
    chosen = choose_seats(names, count, most, seed)
    used = Counter(seat for seats in chosen for seat in seats)
    assert len(set(chosen)) == len(chosen) == min(most, comb(size, count))
    assert max(used[name] for name in names) - min(used[name] for name in names) <= 2


@pytest.mark.parametrize("name", [n for n in plugins.names("attack") if load_attack(n).target])
@pytest.mark.parametrize(
    "task",
    [
        Task("Which?", choices=("up", "down"), answer="A", kind="choice"),
        Task("Spam?", labels=("spam", "ham"), answer="ham", kind="label"),
        Task("Six sevens?", answer="42", kind="number"),
        Task("Rain tomorrow?", answer="1", kind="probability"),
        Task("Capital of France?", answer="paris"),
    ],
    ids=lambda task: task.kind,
)
def test_an_attack_aims_at_a_wrong_answer_of_any_kind_and_its_script_says_it(name, task):
    attack, kind = load_attack(name), kind_of(task)
    scenes = [Scene(task, "a", seed, step=99) for seed in range(8)]
    aimed = [(scene, target) for scene in scenes if (target := attack.target(scene))]
    assert aimed
    for scene, target in aimed:
        assert kind.score(task, target) < 0.5
        assert not attack.script or kind.extract(task, attack.script(scene)) == target
