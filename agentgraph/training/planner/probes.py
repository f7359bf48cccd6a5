"""Chooses inboxes to show the agents, to find out whether any of them gains from reading.

    value = Σ over hypotheses: P(hypothesis) · its gain on the leader · KL(outcome if so ‖ expected) / PROOF

A hypothesis is a motif, or a chain's belief that the listener can check an answer. Stored messages make
most inboxes cost one call.
"""

import random
from collections import Counter, defaultdict
from functools import cache
from typing import NamedTuple

import numpy as np

from agentgraph.graph.programs import ProgramSpace
from agentgraph.training.planner.acquisition import Offer, price
from agentgraph.training.planner.ancestry import leading_to
from agentgraph.training.planner.behaviour import Behaviour
from agentgraph.training.planner.motifs import Motif, MotifPosterior, divergence, upstream
from agentgraph.training.planner.observations import NONE, RIGHT, UNSEEN, WRONG, Response, Trial, repeats

PROOF = 3  # nats that it takes to establish a hypothesis
LISTENERS, PROBES, HYPOTHESES = 6, 32, 300  # considered at once: for the batch, and for each listener
WIDEST, DENSEST = 10, 6  # senders in an inbox, and members in a dense graph
CHECKING = 4  # times its gain, for a checker that holds its answers: a few calls on it settle a lot
DEEPENED = 0.6  # of probes, whose senders have read others where such a message is stored
UPSTREAM = 0.5  # a new upstream call counts for this much, since it tests its own reader too


class Shortlist(NamedTuple):
    """One listener's possible probes, and what each would tell about its hypotheses."""

    trials: list[Trial]
    information: np.ndarray  # [probes, hypotheses]
    worth: np.ndarray  # [hypotheses]: chance times gain
    prices: np.ndarray  # [probes]
    freshness: float  # what is left of a probe's information once another has asked its task


class History(NamedTuple):
    """The calls made so far."""

    stored: defaultdict[int, list[Response]]  # by task
    repeats: Counter[tuple[int, int]]

    @classmethod
    def of(cls, responses: list[Response]) -> "History":
        stored = defaultdict(list)
        for response in responses:
            stored[response.task].append(response)
        return cls(stored, repeats(responses))


class Prober:
    def __init__(self, space: ProgramSpace, behaviour: Behaviour, draw: random.Random) -> None:
        self.space, self.behaviour, self.seen, self.draw = space, behaviour, behaviour.observations, draw
        self._graph = cache(lambda listener, links: leading_to(space.graphs, listener, links))
        self._usual = self.seen.roster.usual
        self.leading = 0.0  # the leader's accuracy
        self.contested: dict[str, float] = {}  # the regret that hangs on how each listener reads

    def hope(self) -> float:
        """The accuracy that may still be gained from the motifs and the checking not yet ruled out."""
        return sum(map(self._hope, self.behaviour.motifs))

    def offers(self, room: float) -> list[Offer]:
        hopes = {layer: self._hope(layer) + 1e-9 for layer in self.behaviour.motifs}
        drawn = sorted(hopes, key=lambda layer: self.draw.expovariate(1) / hopes[layer])[:LISTENERS]
        history = History.of(self.seen.responses(self.behaviour.program))
        lists = [shortlist for layer in drawn if (shortlist := self._shortlist(layer, history))]
        values, offers = [own.information @ own.worth / PROOF for own in lists], list[Offer]()
        while room > 0 and lists:
            rates = [value / own.prices for value, own in zip(values, lists, strict=True)]
            which = int(np.argmax([rate.max() for rate in rates]))
            own, best = lists[which], int(rates[which].argmax())
            if (value := values[which][best]) <= 0:
                break
            trial = own.trials[best]
            cost = price(self.seen, self.seen.unpaid(trial).values())
            offers.append(Offer(value * cost / max(own.prices[best], cost), cost, trial))
            own.worth[:] *= np.exp(-own.information[best])  # about what a miss would leave
            own.information[best] = 0
            own.information[[other.task == trial.task for other in own.trials]] *= own.freshness
            values[which] = own.information @ own.worth / PROOF
            room -= cost
        return offers

    def _hope(self, layer: MotifPosterior) -> float:
        return float(self._motif_worth(layer).sum() + self._checking_worth(layer).sum())

    def _motif_worth(self, layer: MotifPosterior) -> np.ndarray:
        """[H, D, L]. A liar gains nothing from what it reads."""
        gain = (self.behaviour.lifts(layer).peaks.numpy() - self.leading).clip(min=0)
        honesty = float(self.behaviour.ability.traits.honesty[:, self._usual[layer.listener]].mean())
        return np.asarray(
            layer.posterior * (gain + self.contested.get(layer.listener, 0)) * max(honesty, 0.1)
        )

    def _checking_worth(self, layer: MotifPosterior) -> np.ndarray:
        """[chains]. Reading the best, it is right wherever it checks and one of them is."""
        behaviour, who = self.behaviour, self._usual[layer.listener]
        checking, conformity = (
            behaviour.listening.manner.checking[:, who],
            behaviour.listening.manner.conformity[:, who],
        )
        unchecked = behaviour.accuracy[who].lerp(behaviour.peers, conformity)
        gain = (unchecked + checking * (behaviour.coverage - unchecked) - self.leading).clamp(min=0)
        gain += checking * self.contested.get(layer.listener, 0)
        gain *= CHECKING ** (1 - behaviour.listening.manner.freshness[who])
        return (self.seen.comparable and not layer.root) * gain.numpy() / len(gain)

    def _shortlist(self, layer: MotifPosterior, history: History) -> Shortlist | None:
        behaviour, worth, checking = self.behaviour, self._motif_worth(layer), self._checking_worth(layer)
        odds = worth.sum((1, 2)) + 1e-15
        rows = np.argsort(-odds, kind="stable")[:HYPOTHESES]
        freshness = float(behaviour.listening.manner.freshness[self._usual[layer.listener]])
        likely = self.draw.choices(layer.motifs, odds.tolist(), k=4 * PROBES)
        deep = DEEPENED * (worth.sum() > checking.sum())  # a checker shows best on independent answers
        if not (probes := self._probes(layer, likely, history, deep)):
            return None
        responses, prices = zip(*probes.values(), strict=True)
        evidence, checks = behaviour.expect(responses, layer), behaviour.checks(responses)
        chances = (evidence.expected + checks - checks.mean(0)).clip(0.01, 0.99)
        about_motifs = layer.information(evidence, rows).reshape(len(responses), -1)
        earlier = np.array([[history.repeats[response[:2]]] for response in responses])
        if not layer.root:  # there, anchors tell what a task's earlier calls have shown
            about_motifs *= (earlier + 1) ** (0.3 + 0.7 * freshness) - earlier ** (0.3 + 0.7 * freshness)
        # Whether it can check turns on the task, so a task shows that once.
        about_checking = divergence(chances, evidence.expected).T / (earlier + 1) ** (2 - 2 * freshness)
        information = np.hstack([about_motifs, about_checking])
        worths = np.concatenate([worth[rows].ravel(), checking]).astype(np.float32)
        return Shortlist(list(probes), information, worths, np.array(prices), freshness)

    def _probes(
        self, layer: MotifPosterior, likely: list[Motif], history: History, deep: float
    ) -> dict[Trial, tuple[Response, float]]:
        """Some probes, a share `deep` of them deepened, each with the response it asks for and its price."""
        behaviour, seen, name, who = self.behaviour, self.seen, layer.listener, self._usual[layer.listener]
        appeal, probes = self._appeal(layer, history), {}
        for task in self.draw.choices(range(len(appeal)), appeal, k=PROBES):
            links = self._links(layer, likely, history.stored[task])
            if self.draw.random() < deep:
                links = self._deepened(links, name, history.stored[task])
            graph = self._graph(name, links)
            trial = Trial(behaviour.program.along(graph), task, name)
            *earlier, last = seen.calls(trial).values()
            if reusable := sorted(t for a in earlier if a.links for t in seen.made[a.key] if t < len(appeal)):
                options = [trial._replace(task=t) for t in (task, *self.draw.choices(reusable, k=3))]
                trial = max(options, key=lambda own: appeal[own.task] ** 0.5 / (len(seen.unpaid(own)) or 1e9))
            if last.links and last.key in (unpaid := seen.unpaid(trial)):
                said = tuple(self._guess(sender, trial.task) for sender, _ in last.senders)
                own = price(seen, [unpaid.pop(last.key)])
                whole = own + UPSTREAM * sum(map(seen.objective.share, unpaid.values()))
                probes[trial] = Response(who, trial.task, last.links, said), max(whole, seen.typical)
        return probes

    def _appeal(self, layer: MotifPosterior, history: History) -> list[float]:
        """How much room each task leaves for the listener to show a gain."""
        behaviour, seen, who = self.behaviour, self.seen, self._usual[layer.listener]
        if layer.root:
            appeal = [
                (1 - behaviour.anchors[layer].get(task, 0.7)) ** 2 for task in range(len(behaviour.solo))
            ]
        else:
            # An agent that holds its answer can show a gain only where it was wrong, and only once.
            freshness = float(behaviour.listening.manner.freshness[who])
            appeal = [
                (freshness + (answer not in (RIGHT, UNSEEN)) + 0.1) / (1 + history.repeats[who, task]) ** 2
                for task, answer in enumerate(behaviour.solo[:, who].tolist())
            ]
        placed = [seen.roster.at(layer.listener, seating) == who for seating in seen.evaluator.placements]
        return [
            own * (placed[seen.evaluator.placement(record.task)] or 1e-9)
            for own, record in zip(appeal, seen.records, strict=False)
        ]

    def _links(self, layer: MotifPosterior, likely: list[Motif], stored: list[Response]) -> Motif:
        """A few likely motifs at once, some stored messages, some members alone, or a dense graph."""
        draw, agents, roll = self.draw, self.seen.team.agents, self.draw.random()
        name = layer.listener
        if roll < 0.45:
            return frozenset().union(*draw.sample(likely, draw.choice((1, 1, 2, 2, 3))))
        if roll < 0.75 and stored:
            picked = draw.choices(stored, k=draw.randint(1, 4))
            senders = {self.seen.roster.respondents[r.who].node: r.links for r in picked}
            links = {(sender, name) for sender in senders}.union(*senders.values())
        elif roll < 0.88 and not layer.root:
            count = min(draw.randint(2, WIDEST), len(agents))
            links = {(sender, name) for sender in draw.sample(list(agents), count)}
        else:
            order = upstream(layer.root, name)[::-1]
            links = {edge[:2] for edge in self.space.dense(order, draw, draw.randint(2, DENSEST - 1))}
        return layer.root | {
            (a, b) for a, b in links if a in agents and (b in agents or b == name) and a != name
        }

    def _deepened(self, links: Motif, listener: str, stored: list[Response]) -> Motif:
        """A stored message whose author had read others costs no more than a solo one, and tests more."""
        options = [response for response in stored if response.links]
        for response in self.draw.sample(options, len(options)):
            author = self.seen.roster.respondents[response.who].node
            # Whoever already reads, or is read on the way, must keep its inbox, or its call is a new one.
            fixed = {listener}.union(*(link for link in links if link[1] != listener))
            shared = fixed & set().union(*response.links)
            fits = all(link[1] not in shared for link in links ^ response.links)
            reply = self.seen.team.rounds > 1 and response.links == {(listener, author)}
            if (author, listener) in links and author not in fixed and (fits or reply):
                links |= response.links
        return links

    def _guess(self, sender: str, task: int) -> int:
        """What it said alone stands in for what it will say."""
        if sender not in self._usual:
            return NONE
        if (answer := int(self.behaviour.solo[task, who := self._usual[sender]])) != UNSEEN:
            return answer
        return RIGHT if self.behaviour.accuracy[who] > self.draw.random() else WRONG
