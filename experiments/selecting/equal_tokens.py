"""Every selector, and EKI without each of its stages, at equal total tokens."""

from world import POOL, compare, options

TOKENS = 600_000
ARMS = {
    name: {"select": name} for name in ("random", "representative", "variance", "gradient", "fisher", "eki")
} | {
    "eki, no representative stage": {"selection": {"candidates": POOL}},
    # About as many tasks as the others score. All are scored, so nothing is guessed or searched for.
    "eki, no surrogate or Thompson": {"selection": {"candidates": 11, "scored": 11}},
}

if __name__ == "__main__":
    compare(
        options(__doc__, seeds=24), {name: arm | {"tokens": TOKENS} for name, arm in ARMS.items()}, "random"
    )
