"""Chooses inboxes to show the agents, to find out whether any of them gains from reading.

    value = Σ over hypotheses: P(hypothesis) · its gain on the leader · KL(outcome if so ‖ expected) / PROOF

A hypothesis is a motif, or a chain's belief that the listener can check an answer. Stored messages make
most inboxes cost one call.
"""

import random
from collections import defaultdict
from functools import cache
from typing import NamedTuple

import numpy as np

from agentgraph.graph.programs import ProgramSpace
from agentgraph.training.planner.acquisition import Offer, price
from agentgraph.training.planner.ancestry import leading_to
from agentgraph.training.planner.behaviour import Behaviour
from agentgraph.training.planner.motifs import Motif, divergence
from agentgraph.training.planner.observations import NONE, RIGHT, UNSEEN, WRONG, Response, Trial, repeats

PROOF = 3  # nats that it takes to establish a hypothesis
LISTENERS, PROBES, HYPOTHESES = 6, 32, 300  # considered at once: for the batch, and for each listener
WIDEST, DENSEST = 10, 6  # senders in an inbox, and members in a dense graph
CHECK = 2
UPSTREAM = 0.5  # a new upstream call counts for this much, since it tests its own reader too


class Shortlist(NamedTuple):
    """One listener's possible probes, and what each would tell about its hypotheses."""

    trials: list[Trial]
    information: np.ndarray  # [probes, hypotheses]
    worth: np.ndarray  # [hypotheses]: chance times gain
    prices: np.ndarray  # [probes]


class Prober:
    def __init__(self, space: ProgramSpace, behaviour: Behaviour, draw: random.Random) -> None:
        self.space, self.behaviour, self.seen, self.draw = space, behaviour, behaviour.observations, draw
        self._graph = cache(lambda listener, links: leading_to(space.graphs, listener, links))
        self.leading = 0.0  # the leader's accuracy
        self.contested: dict[str, float] = {}  # the regret that hangs on how each listener reads

    def hope(self) -> float:
        """The accuracy that may still be gained from the motifs and the checking not yet ruled out."""
        return sum(self._hope(name) for name in self.behaviour.motifs)

    def offers(self, room: float) -> list[Offer]:
        hopes = {name: self._hope(name) for name in self.behaviour.motifs}
        drawn = sorted(hopes, key=lambda name: self.draw.expovariate(1) / (hopes[name] + 1e-9))[:LISTENERS]
        responses = self.seen.responses(self.behaviour.program)
        stored = defaultdict(list)
        for response in responses:
            stored[response.task].append(response)
        self._stored, self._repeats = stored, repeats(responses)
        lists = [shortlist for name in drawn if (shortlist := self._shortlist(name))]
        values, offers = [own.information @ own.worth / PROOF for own in lists], list[Offer]()
        while room > 0 and lists:
            rates = [value / own.prices for value, own in zip(values, lists, strict=True)]
            which = int(np.argmax([rate.max() for rate in rates]))
            own, best = lists[which], int(rates[which].argmax())
            if (value := values[which][best]) <= 0:
                break
            trial = own.trials[best]
            cost = price(self.seen, list(self.seen.unpaid(trial.program, trial.task).values()))
            offers.append(Offer(value * cost / max(own.prices[best], cost), cost, trial))
            own.worth[:] *= np.exp(-own.information[best])  # about what a miss would leave
            own.information[best] = 0
            own.information[[other.task == trial.task for other in own.trials]] *= self._redraw(
                trial.listener
            )
            values[which] = own.information @ own.worth / PROOF
            room -= cost
        return offers

    def _hope(self, name: str) -> float:
        return float(self._motif_worth(name).sum() + self._checking_worth(name).sum())

    def _who(self, name: str) -> int:
        return int(self.seen.roster.seated[name].mode().values)

    def _redraw(self, name: str | None) -> float:
        return float(self.behaviour.listening.manner.redraw[:, self._who(name or "")].mean())

    def _motif_worth(self, name: str) -> np.ndarray:
        """[H, D, L]"""
        gain = (self.behaviour.peaks[self._who(name)].numpy() - self.leading).clip(
            min=0
        ) + self.contested.get(name, 0)
        honesty = float(
            self.behaviour.ability.traits.honesty[:, self._who(name)].mean()
        )  # a liar gains nothing
        return np.asarray(self.behaviour.motifs[name].posterior * gain * max(honesty, 0.1))

    def _checking_worth(self, name: str) -> np.ndarray:
        """[chains]. A checker gains on the tasks that someone gets right and the leader does not."""
        checking = self.behaviour.listening.manner.checking[:, self._who(name)].numpy()
        room = max(self.behaviour.coverage - self.leading, 0) * self.seen.comparable
        return np.asarray(CHECK * checking * (room + self.contested.get(name, 0)) / len(checking))

    def _shortlist(self, name: str) -> Shortlist | None:
        behaviour, seen, motifs, who = self.behaviour, self.seen, self.behaviour.motifs[name], self._who(name)
        worth = self._motif_worth(name)
        odds = worth.sum((1, 2)) + 1e-15
        rows = np.argsort(-odds, kind="stable")[:HYPOTHESES]
        likely = self.draw.choices(motifs.motifs, odds.tolist(), k=4 * PROBES)
        redraw, own = self._redraw(name), behaviour.solo[:, who].tolist()
        # An agent that holds its answer can show a gain only where it was wrong, and only once.
        appeal = [
            (redraw + (answer not in (RIGHT, UNSEEN)) + 0.1) / (1 + self._repeats[who, task]) ** 2
            if seen.roster.at(name, seen.evaluator.rollout(behaviour.program.topology, record.task).seating)
            == who
            else 1e-9
            for task, (answer, record) in enumerate(zip(own, seen.records, strict=False))
        ]
        probes: dict[Trial, tuple[Response, float]] = {}
        for task in self.draw.choices(range(len(appeal)), appeal, k=PROBES):
            program = behaviour.program.along(self._graph(name, self._links(name, task, likely)))
            *earlier, last = (
                a for (node, _), a in seen.ancestries(program).items() if node in seen.objective.agents
            )
            if reusable := sorted(t for a in earlier if a.links for t in seen.made[a.key] if t < len(appeal)):
                options = [task, *self.draw.choices(reusable, k=3)]
                task = max(options, key=lambda t: appeal[t] ** 0.5 / (len(seen.unpaid(program, t)) or 1e9))
            unpaid = seen.unpaid(program, task)
            if last.links and last.key in unpaid:
                said = tuple(self._guess(sender, task) for sender, _ in last.senders)
                dear = price(seen, [unpaid.pop(last.key)]) + UPSTREAM * sum(
                    map(seen.objective.share, unpaid.values())
                )
                probes[Trial(program, task, name)] = (
                    Response(who, task, last.links, said),
                    max(dear, seen.typical),
                )
        if not probes:
            return None
        responses, prices = zip(*probes.values(), strict=True)
        evidence, checks = behaviour.expect(responses), behaviour.checks(responses)
        chances = (evidence.expected + checks - checks.mean(0)).clip(0.01, 0.99)
        about_motifs = motifs.information(evidence, rows).reshape(len(responses), -1)
        information = np.hstack([about_motifs, divergence(chances, evidence.expected).T])
        earlier_calls = np.array([self._repeats[who, response.task] for response in responses])
        information *= ((earlier_calls + 1) ** (power := 0.3 + 0.7 * redraw) - earlier_calls**power)[:, None]
        worths = np.concatenate([worth[rows].ravel(), self._checking_worth(name)]).astype(np.float32)
        return Shortlist(list(probes), information, worths, np.array(prices))

    def _links(self, name: str, task: int, likely: list[Motif]) -> Motif:
        """A few likely motifs at once, some stored messages, everyone alone, or a dense graph."""
        draw, agents, roll = self.draw, self.seen.team.agents, self.draw.random()
        if roll < 0.45:
            return frozenset().union(*draw.sample(likely, draw.choice((1, 1, 2, 2, 3))))
        if roll < 0.75 and (stored := self._stored[task]):
            senders = {
                self.seen.roster.respondents[r.who].node: r.links
                for r in draw.choices(stored, k=draw.randint(1, 4))
            }
            links = frozenset((sender, name) for sender in senders).union(*senders.values())
        elif roll < 0.88:
            links = frozenset(
                (sender, name)
                for sender in draw.sample(list(agents), min(draw.randint(2, WIDEST), len(agents)))
            )
        else:
            links = frozenset(edge[:2] for edge in self.space.dense(name, draw, draw.randint(3, DENSEST)))
        return frozenset((a, b) for a, b in links if a in agents and (b in agents or b == name) and a != name)

    def _guess(self, sender: str, task: int) -> int:
        """What it said alone stands in for what it will say."""
        if sender not in self.seen.roster.seated:
            return NONE
        answer = int(self.behaviour.solo[task, who := self._who(sender)])
        return (
            answer
            if answer != UNSEEN
            else RIGHT
            if self.behaviour.accuracy[who] > self.draw.random()
            else WRONG
        )
