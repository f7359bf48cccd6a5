"""The config's `threat` section, and the seatings that it allows."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from math import comb
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from agentgraph.errors import InputError, unknown
from agentgraph.seeds import rng
from agentgraph.team.attack import Seating, load_attack
from agentgraph.team.team import Team

MOST_PLACEMENTS = 64

Seats = tuple[str, ...]


class ThreatSettings(BaseModel):
    """The agents in `seats` are always faulty. So are `count` others, which change from task to task."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    attacks: tuple[str, ...] = Field(("liar",), min_length=1)
    seats: tuple[str, ...] = ()
    count: int = Field(0, ge=0)
    objective: Literal["mean", "worst"] = "mean"

    @model_validator(mode="before")
    @classmethod
    def _somewhere(cls, given: Any) -> Any:
        """A threat that does not say where it sits takes one moving seat, instead of doing nothing."""
        if isinstance(given, dict) and given and not given.keys() & {"seats", "count"}:
            return given | {"count": 1}
        return given

    @field_validator("attacks", "seats", mode="before")
    @classmethod
    def _one_or_many(cls, names: Any) -> Any:
        return [name.strip() for name in names.split(",")] if isinstance(names, str) else names


def placements(settings: ThreatSettings, team: Team, base: Path = Path()) -> list[Seating]:
    """Equally likely seatings. In each, all the faulty agents run the same attack."""
    attacks = [load_attack(reference, base) for reference in settings.attacks]
    for seat in settings.seats:
        if seat not in team.agents:
            raise unknown("agent in threat.seats:", seat, team.agents)
    if not settings.seats and not settings.count:
        return [{}]
    free = [name for name in team.agents if name not in settings.seats]
    if settings.count > len(free):
        raise InputError(f"threat.count is {settings.count}, but only {len(free)} agents can turn faulty.")
    return [
        dict.fromkeys((*settings.seats, *moving), attack)
        for moving in choose_seats(free, settings.count, MOST_PLACEMENTS, team.seed)
        for attack in attacks
    ]


def choose_seats(names: Sequence[str], count: int, most: int, seed: int) -> list[Seats]:
    """Every set of `count` names, or `most` different ones in which each name is about equally frequent."""
    if comb(len(names), count) <= most:
        return list(combinations(names, count))
    draw = rng("seats", seed, count)
    used: Counter[str] = Counter()
    chosen: list[Seats] = []
    noise = 1.0  # at 1 it only breaks ties between the least used
    while len(chosen) < most:
        picked = sorted(names, key=lambda name: used[name] + noise * draw.random())[:count]
        if (seats := tuple(name for name in names if name in picked)) in chosen:
            noise += 0.1
        else:
            chosen.append(seats)
            used.update(seats)
            noise = 1.0
    return chosen
