import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentgraph.ensemble import filters
from agentgraph.ensemble.moef import MoEF
from agentgraph.errors import InputError

quick = settings(max_examples=25, deadline=None, derandomize=True)
GATES = [
    {"kind": kind, "loss": loss, "variant": variant}
    for kind in ("number", "probability", "label")
    for loss in ("squared", "cross-entropy")
    for variant in ("exact", "paper")
    if (kind, loss) != ("number", "cross-entropy")
]
every_gate = pytest.mark.parametrize("options", GATES, ids=lambda options: "-".join(options.values()))


def stream(kind, seed, steps=40, experts=4, gaps=0.15):
    random = np.random.default_rng(seed)
    shape = (steps, experts + 1)
    table = random.choice(list("ABC"), shape) if kind == "label" else random.random(shape)
    table = table.astype(object)
    if kind == "probability":
        table[:, 0] = random.integers(2, size=steps)
    table[random.random(shape) < gaps] = None
    return table[:, 1:], table[:, 0]


def rmse(predictions, targets):
    return np.sqrt(np.mean((np.array(predictions) - targets) ** 2))


@every_gate
@settings(quick, max_examples=8)
@given(seed=st.integers(0, 999), step=st.integers(0, 39), delay=st.integers(0, 3))
def test_no_prediction_sees_its_own_or_a_later_label(options, seed, step, delay):
    rows, targets = stream(options["kind"], seed)
    changed = np.concatenate([targets[:step], stream(options["kind"], seed + 1)[1][step:]])
    before, after = (MoEF(4, **options).run(rows, y, delay) for y in (targets, changed))
    known = step + 1 + delay
    assert before.predictions[:known] == after.predictions[:known]
    assert (before.weights[:known] == after.weights[:known]).all()


@quick
@given(
    seed=st.integers(0, 999),
    power=st.integers(-40, 40),
    shift=st.floats(-1e3, 1e3),
    sign=st.sampled_from([-1, 1]),
)
def test_weights_do_not_depend_on_units(seed, power, shift, sign):
    rows, targets = (part.astype(float) for part in stream("number", seed))
    scale = sign * 10.0**power
    moved = MoEF(4).run((rows + shift) * scale, (targets + shift) * scale)
    assert moved.weights == pytest.approx(MoEF(4).run(rows, targets).weights, abs=1e-7)


@every_gate
def test_a_saved_gate_resumes_as_if_it_had_never_stopped(options):
    rows, targets = stream(options["kind"], 0)
    whole = MoEF(4, **options).run(rows, targets)
    gate = MoEF(4, **options)
    for step, (row, target) in enumerate(zip(rows, targets, strict=True)):
        gate = MoEF.from_state(json.loads(json.dumps(gate.state(), allow_nan=False)))
        assert gate.predict(row, step) == whole.predictions[step]
        gate.update(row, target)


@every_gate
def test_weights_are_shares_of_the_experts_present(options):
    rows, targets = stream(options["kind"], 1, gaps=0.6)
    trace = MoEF(4, **options).run(rows, targets)
    present = np.not_equal(rows, None)
    assert (trace.weights >= 0).all() and not trace.weights[~present].any()
    assert trace.weights.sum(1) == pytest.approx(1.0 * present.any(1))
    assert [prediction is not None for prediction in trace.predictions] == present.any(1).tolist()


@every_gate
def test_reordering_experts_reorders_their_weights(options):
    rows, targets = stream(options["kind"], 2, steps=12)
    forward, backward = (MoEF(4, **options).run(table, targets) for table in (rows, rows[:, ::-1]))
    assert backward.weights[:, ::-1] == pytest.approx(forward.weights, abs=1e-6)


@every_gate
def test_one_expert_is_followed_and_a_newcomer_is_heard(options):
    rows, targets = stream(options["kind"], 3, experts=1, gaps=0)
    gate = MoEF(1, **options)
    assert gate.run(rows, targets).predictions == pytest.approx(rows[:, 0].tolist())
    gate.add_expert()
    assert gate.weights() == pytest.approx([0.5, 0.5])
    gate.update([rows[0, 0]] * 2, targets[0])


@pytest.mark.parametrize("kind", ["number", "probability", "label"])
def test_an_expert_that_never_speaks_changes_nothing(kind):
    rows, targets = stream(kind, 4)
    padded = MoEF(5, kind).run(np.column_stack([rows, [None] * len(rows)]), targets)
    assert padded.weights[:, :4] == pytest.approx(MoEF(4, kind).run(rows, targets).weights)


def test_the_full_reach_filter_is_bayes_rule():
    gate = MoEF(3, "probability")
    gate.update([0.9, 0.5, 0.2], 1)
    saved = gate.state()["filters"]
    likelihood, restart = np.array([0.9, 0.5, 0.2]) + filters.EDGE, np.exp(-np.array(saved["penalty"]))
    rate = filters.SWITCH_RATES[0]
    expected = (1 - rate) * likelihood / likelihood.sum() + rate * restart / restart.sum()
    assert saved["beliefs"][0] == pytest.approx(expected)


def test_the_printed_step_matches_a_worked_example():
    # F = (0, 3), y = 1. Filter 0: A = (2, 8), B² = 8, ΔW/B = −5/8, so π = (1.4375, −0.4375) → (1, 0).
    # Filter 1: A = (−4, −16), B² = 32, ΔW/B = 10/32, so π is the same.
    gate = MoEF(2, variant="paper")
    gate.update([0, 3], 1)
    assert gate.weights() == pytest.approx([1, 0])
    # F = (0, 0.5), y = 1: ΔW/B = −2.5/8 and −1.25/2, so both filters move by 5/64.
    gate = MoEF(2, variant="paper", alpha=0.5)
    gate.update([0, 0.5], 1)
    assert gate.weights() == pytest.approx([0.5 + 5 / 64, 0.5 - 5 / 64])
    assert gate.state()["filters"]["intensity"] == pytest.approx(np.log(2) * (0.5 - np.eye(2)))


def test_it_blends_biased_experts_and_follows_a_change_of_regime():
    random = np.random.default_rng(0)
    targets = random.normal(size=600).cumsum()
    bias = np.repeat([[3, -1, 8], [-6, 9, 2]], 300, axis=0)
    rows = targets[:, None] + bias + 0.1 * random.normal(size=(600, 3))
    errors = np.array(MoEF(3).run(rows, targets).predictions) - targets
    assert rmse(errors[50:300], 0) < 0.15 and rmse(errors[350:], 0) < 0.15


def test_a_wild_expert_and_a_wild_target_do_no_lasting_harm():
    random = np.random.default_rng(0)
    targets = np.zeros(300)
    rows = random.normal(size=(300, 4)) * [1, 1, 1, 1e9]
    targets[100] = 1e12
    assert rmse(MoEF(4).run(rows, targets).predictions[10:], 0) < 0.8


def test_perfect_and_certain_experts_keep_weights_finite():
    assert MoEF(2).run([[1, 1], [2, 2], [3, 4], [5, 6]], [1, 2, 3, 5]).weights[-1, 0] > 0.5
    assert MoEF(2, "probability").run([[1e-161, 0]] * 3, [0] * 3).weights[-1] == pytest.approx([0.5, 0.5])
    assert MoEF(2, "probability").run([[0, 1]] * 200, [1] * 200).weights[-1, 1] > 0.99


@pytest.mark.parametrize("loss", ["squared", "cross-entropy"])
def test_labels_outvote_a_colluding_majority_that_moves(loss):
    random = np.random.default_rng(0)
    rows = np.where(random.random((600, 7)) < 0.7, "right", random.choice(list("xyz"), (600, 7))).astype(
        object
    )
    rows[:300, :4] = rows[300:, 3:] = "lie"
    trace = MoEF(7, "label", loss=loss).run(rows, ["right"] * 600)
    assert np.mean(np.array(trace.predictions) == "right") > 0.78
    assert not trace.weights[20:300, :4].any() and trace.weights[330:, 3:].max() < 0.01


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: MoEF(2, loss="cross-entropy"), "needs probabilities"),
        (lambda: MoEF(2, "lable"), "Did you mean 'label'"),
        (lambda: MoEF(2).predict([1]), "2 experts"),
        (lambda: MoEF(2).predict(["up", "down"]), "kind='label'"),
        (lambda: MoEF(2).update([1, np.inf], 1), "inf"),
        (lambda: MoEF(2, "probability").predict([0.5, 45]), "between 0 and 1"),
    ],
)
def test_mistakes_are_named(act, message):
    with pytest.raises(InputError, match=message):
        act()
