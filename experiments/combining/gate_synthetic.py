"""The simulated series on which the gate's constants were chosen: RMSE as a ratio to MLpol's.

python experiments/combining/gate_synthetic.py [--seeds 20]
"""

import argparse

import numpy as np
from common import mlpol, rmse
from scipy.signal import lfilter

from agentgraph.ensemble.moef import MoEF

STEPS = 400


def families(seed: int) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Forecasts and targets for each way in which experts go wrong."""
    random, time = np.random.default_rng(seed), np.arange(STEPS)
    experts = random.choice([3, 8, 30, 80])

    def noise(columns: int, memory: float) -> np.ndarray:
        return lfilter([np.sqrt(1 - memory**2)], [1, -memory], random.normal(size=(STEPS, columns)), axis=0)

    truth = 10 * np.sin(time / 20) + random.normal(size=STEPS).cumsum()
    own = noise(experts, random.choice([0, 0.5, 0.9])) * random.lognormal(0, 0.5, experts)
    shared, bias = noise(1, random.choice([0, 0.6, 0.9])), random.normal(size=experts)
    best = random.integers(experts, size=STEPS)[time // random.choice([25, 100])]
    shock = np.where(time > STEPS / 2, 5 * np.exp((STEPS / 2 - time) / 80), 0)
    errors = {
        "independent": own,
        "correlated": shared + noise(4, 0.8)[:, random.integers(4, size=experts)] + 0.3 * own,
        "biased": shared + 0.7 + 2 * bias + 0.5 * own,
        "far biased": 0.3 * shared + 15 * bias + 0.3 * own,
        "best expert switches": (2 * own + bias) * np.where(np.arange(experts) == best[:, None], 0.1, 1),
        "shock": 0.7 * shared + 1.5 * bias + 0.5 * own + np.outer(shock, random.uniform(-0.2, 1.5, experts)),
        "drifting": 0.5 * shared + 2 * noise(experts, 0.99) + 0.5 * own,
        "outliers": 0.5 * shared + random.standard_t(3, own.shape),
        "one good expert": np.where(np.arange(experts), 3 * own + 3 * shared, 0.3 * own),
        "changing volatility": (shared + own + bias) * np.exp(0.8 * noise(1, 0.98)),
    }
    targets = truth + 0.4 * random.normal(size=STEPS)
    series = {name: (truth[:, None] + error, targets) for name, error in errors.items()}
    spikes = (random.random(STEPS) < 0.01) * random.normal(0, 15, STEPS)
    series["outliers"] = series["outliers"][0], targets + spikes

    weekly = targets + 3 * random.random() * np.sin(2 * np.pi * time / 7)
    lag = {back: weekly[(time - back).clip(0)] for back in (1, 2, 7, 8, 14)}
    smooth = [lfilter([rate], [1, rate - 1], lag[1]) for rate in (0.05, 0.2, 0.5)]
    rules = [*lag.values(), *smooth, 2 * lag[1] - lag[2], lag[1] + lag[7] - lag[8]]
    return series | {"lags and smoothers": (np.column_stack(rules)[1:], weekly[1:])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    ratios: dict[str, list[list[float]]] = {}
    for seed in range(parser.parse_args().seeds):
        for name, (forecasts, targets) in families(seed).items():
            gate = MoEF(forecasts.shape[1]).run(forecasts, targets).predictions
            errors = np.array([rmse(gate, targets), rmse(forecasts.mean(1), targets)])
            ratios.setdefault(name, []).append(errors / rmse(mlpol(forecasts, targets), targets))
    ratios["all"] = [row for rows in ratios.values() for row in rows]
    print("| Experts | Gate | Gate, worst seed | Equal weights |\n| --- | --- | --- | --- |")
    for name, rows in ratios.items():
        gate, uniform = np.exp(np.log(rows).mean(0))
        print(f"| {name} | {gate:.2f} | {np.max(rows, 0)[0]:.2f} | {uniform:.2f} |")


if __name__ == "__main__":
    main()
