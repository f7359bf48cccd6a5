"""What the planner believes of agents before it has called any."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Priors:
    # The share of each trait's variance that a team has in common, in the order of `Ability` and `Manner`.
    ability_pooling: tuple[float, ...] = (0.0, 0.6, 0.98, 0.92, 0.5, 0.1, 0.4, 0.3)
    manner_pooling: tuple[float, ...] = (0.9, 0.6, 0.5, 0.25, 0.4)
    spread: float = 0.45  # of the members' log-odds, and the standard deviation of its log
    spread_doubt: float = 0.7
    trivial: float = 6  # the further ease of a task that anyone can do
    # Recorded tasks that count as much as the ability model, when answers to new tasks are imagined.
    model_tasks: int = 700

    # In standard deviations: a quarter of members can check an answer at all, and most judges.
    checker_rarity: float = 0.7
    judge_rarity: float = -0.5
    surprise: float = 0.02  # the share of answers that follow no rule

    motifs: float = 1.3  # expected in a team, and at most a half for any listener
    interchangeable: float = 0.1  # times as many where all have one role, and so no knowledge of their own
    further_motif: float = 0.5  # the chance that an established one can be extended
    offset: float = 0.45  # how far the listening model may be off about a listener, in log-odds
    motif_sizes: tuple[float, ...] = (1.3, 0.35, 0.15, 0.01)  # the odds of each shape of 1, 2, … links
    drawn_odds: float = 3  # for each of its links that the user drew
    quiet_odds: float = 3  # a member that gives no answer is there to inform, so it is the likelier source
    # The share of a listener's errors that a motif removes, and the chance of each.
    lifts: tuple[tuple[float, float], ...] = (
        (0.05, 0.07),
        (0.3, 0.15),
        (0.55, 0.28),
        (0.75, 0.35),
        (0.95, 0.15),
    )
    # What is left of a motif's effect for each further message, and each further link, and the chance.
    dilutions: tuple[tuple[float, float, float], ...] = (
        (1, 1, 0.42),
        (0.7, 1, 0.23),
        (0.4, 1, 0.2),
        (1, 0.85, 0.15),
    )
    crowded_odds: float = 0.25  # of dilution by messages, for a listener that makes use of several links

    # How far the simulator may be off about a program's edges, and how much an option may matter.
    edge_errors: tuple[tuple[float, float], ...] = ((0.02, 0.55), (0.07, 0.3), (0.2, 0.15))
    choice_effects: tuple[tuple[float, float], ...] = ((0.02, 0.2), (0.05, 0.3), (0.1, 0.3), (0.2, 0.2))


PRIORS = Priors()
