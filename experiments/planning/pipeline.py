"""Does the planner mend a broken pipeline, and leave a sound one alone? Every step is simulated.

Triage names a queue, retrieval needs that to find the passage, the draft is better with the passage, and
review repairs some bad drafts. The `mood` step adds nothing. With `--noisy`, any change to the drafter's
prompt redraws its luck, as at a temperature above 0.
"""

import random
from argparse import ArgumentParser
from collections import Counter
from tempfile import TemporaryDirectory

import agentgraph

SOUND = ["triage -> retrieve", "retrieve -> draft", "draft -> review", "review -> decision"]
BROKEN = ["triage -> retrieve", "triage -> draft", "mood -> draft", "draft -> review", "review -> decision"]


def team(seed: int, noisy: bool) -> list[dict]:
    def luck(*names: object) -> float:
        return random.Random(repr((seed, *names))).random()

    def read(inbox: tuple, word: str) -> bool:
        return any(word in message.text for message in inbox)

    def triage(task, inbox):
        return "Queue: billing" if luck("triage", task.id) < 0.9 else "Unsure"

    def mood(task, inbox):
        return "The customer is calm."

    def retrieve(task, inbox):
        return (
            "Passage: refunds"
            if luck("retrieve", task.id) < (0.9 if read(inbox, "Queue") else 0.3)
            else "None"
        )

    def draft(task, inbox):
        good = luck("draft", task.id, noisy and inbox) < (0.8 if read(inbox, "Passage") else 0.35)
        return "Good reply" if good else "Poor reply"

    def review(task, inbox):
        return "Good reply" if read(inbox, "Good") or luck("review", task.id) < 0.25 else "Poor reply"

    steps = (triage, mood, retrieve, draft, review)
    return [{"name": step.__name__, "function": step, "answers": step in (draft, review)} for step in steps]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=600)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--noisy", action="store_true")
    options = parser.parse_args()
    tickets = [{"id": str(n), "question": f"Ticket {n}"} for n in range(200)]
    for name, edges in (("broken", BROKEN), ("sound", SOUND)):
        tally: Counter[str] = Counter()
        for seed in range(options.seeds):
            config = {
                "seed": seed,
                "team": team(seed, options.noisy),
                "decision": {"kind": "agent", "name": "review"},
                "topology": edges,
                "tasks": {"kind": "free", "holdout": 0},
                "scorer": lambda task, answer: float("Good" in answer),
                "train": {"budget": {"calls": options.calls}},
            }
            with TemporaryDirectory() as folder:
                found = set(map(str, agentgraph.train(config, folder, tasks=tickets).topology))
            tally["has every needed edge"] += found >= set(SOUND)
            tally["has no mood step"] += not any("mood" in edge for edge in found)
            tally["is exactly the sound pipeline"] += found == set(SOUND)
        print(f"From the {name} pipeline, of {options.seeds} runs:", dict(tally))


if __name__ == "__main__":
    main()
