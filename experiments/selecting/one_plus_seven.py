"""The paper's comparison: one part training and seven parts selection, against eight of random training."""

from world import compare, options

PART = 75_000  # tokens
SIZES = {"candidates": 50, "keep": 10}
ARMS = {
    "8 parts random": {"tokens": 8 * PART, "select": "random"},
    "7 parts EKI + 1 training": {"tokens": 8 * PART, "select": "eki", "selection": SIZES | {"share": 7 / 8}},
    "1 part on ten random tasks": {"tokens": PART, "select": "random", "selection": SIZES},
}

if __name__ == "__main__":
    compare(options(__doc__, seeds=24), ARMS, "8 parts random")
