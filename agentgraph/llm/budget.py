"""The training budget: what a seeded algorithm may ask for, whatever the store already holds."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import count

from agentgraph.events import Callback, Event, ignore
from agentgraph.llm.caller import Caller
from agentgraph.llm.function import FunctionModel
from agentgraph.llm.ledger import Spend, Usage, check_enforceable, usage, worst_case
from agentgraph.llm.limit import Purse
from agentgraph.llm.model import is_spare
from agentgraph.llm.request import InnerCall, Reply, Request
from agentgraph.llm.settings import Caps
from agentgraph.llm.steps import Steps, T

Asked = list[tuple[bytes, Request]]
Wave = dict[bytes, tuple[Request, Usage]]  # calls that are admitted together, with their worst cases

GUESSED_PROMPT = 500  # tokens, for `calls_left` before the first call
UNCAPPED = 1_000_000  # `calls_left` where no cap binds


class Budget:
    """A `Runner` that charges each distinct call once, stored or not, and never exceeds a cap.

    Work advances in waves, and each wave is admitted in the order given and settled in that order.
    So nothing here depends on which reply arrives first, on retries, or on the store.
    A function that raises fails only its own call, since training tries inboxes that are new to it.

    An app is charged for the calls that it makes. They cannot be known beforehand, so it is admitted as if
    it will use each seat as heavily as it ever has. Should it need more than is left, it is stopped.
    """

    def __init__(self, caller: Caller, caps: Caps, on_event: Callback = ignore) -> None:
        check_enforceable(caps, caller.models, "train.budget")
        self.caller, self.caps, self.on_event = caller, caps, on_event
        self.spent = Spend()
        self.by_phase: defaultdict[str, Spend] = defaultdict(Spend)
        self._reserved = Spend()  # the worst cases of the calls in `spent`
        self._longest: defaultdict[str, int] = defaultdict(int)  # each model's reply, in tokens
        self._charged: dict[bytes, Reply] = {}
        self.paid: dict[Request, Reply] = {}
        self._inner: set[bytes] = set()  # the calls that apps made, and were charged for
        self._heaviest: dict[str, dict[str, tuple[int, ...]]] = {}  # calls and tokens, by app and seat
        self._ran_out: Caps | None = None  # the caps under which an app was stopped

    def followed_by(self, caps: Caps) -> "Budget":
        """A further budget, in which the calls charged to this one are free."""
        later = Budget(self.caller, caps)
        later._charged, later._longest = dict(self._charged), self._longest.copy()
        later._inner, later._heaviest = set(self._inner), dict(self._heaviest)
        return later

    @property
    def calls_left(self) -> int:
        """Exact under a cap on calls. Under the others, estimated from the calls so far."""
        if self._ran_out == self.caps:
            return 0
        left = UNCAPPED if self.caps.calls is None else self.caps.calls - self.spent.calls
        for unit in ("tokens", "usd"):
            if (cap := getattr(self.caps, unit)) is None:
                continue
            typical, worst = (self.spent, self._reserved) if self.spent.calls else (self._guess(),) * 2
            # The last call needs room for its worst case, and those before it for what they use.
            room = cap - getattr(self.spent, unit) - getattr(worst, unit) / worst.calls
            if room < 0:
                return 0
            if each := getattr(typical, unit) / typical.calls:
                left = min(left, 1 + int(room / each))
        return left

    @property
    def replies(self) -> list[Reply]:
        """One for each call charged so far."""
        return list(self._charged.values())

    @property
    def calls_total(self) -> int:
        return self.spent.calls + self.calls_left

    def _guess(self) -> Spend:
        models = [model for model in self.caller.models.values() if not is_spare(model)]
        return sum((Usage(GUESSED_PROMPT, model.max_tokens or 0).at(model) for model in models), Spend())

    async def run_all(self, work: Sequence[Steps[T]], phase: str) -> list[T | None]:
        """Results in order, with None for work that needs a call for which there is no room."""
        await asyncio.sleep(0)  # a trainer that only repeats itself must still hear Ctrl-C
        results: list[T | None] = [None] * len(work)
        waiting: dict[int, Asked | None] = dict.fromkeys(range(len(work)))
        while True:
            blocked: dict[int, Asked] = {}
            for index, asked in waiting.items():
                try:
                    blocked[index] = self._advance(work[index], asked)
                except StopIteration as stop:
                    results[index] = stop.value
            if not (wave := self._admit(blocked.values())):
                return results
            await self._charge(wave, phase)
            waiting = dict(blocked)

    def _advance(self, steps: Steps[T], asked: Asked | None) -> Asked:
        """Runs through calls that are already charged, up to the first that is not."""
        key, charged = self.caller.key, self._charged
        if asked is None:
            asked = [(key(request), request) for request in next(steps)]
        while True:
            try:
                replies = [charged[name] for name, _ in asked]
            except KeyError:
                return asked
            asked = [(key(request), request) for request in steps.send(replies)]

    def _admit(self, blocked: Iterable[Asked]) -> Wave:
        """The calls whose worst cases fit together. The rest may fit once these have settled."""
        wave: Wave = {}
        total, scouted = self.spent, set[str]()
        for asked in blocked:
            new = {key: request for key, request in asked if key not in self._charged and key not in wave}
            if (total + Spend(calls=len(new))).over(self.caps):
                continue  # part of a step is of no use
            for key, request in new.items():
                model = self.caller.models[request.model]
                worst = worst_case(model, request, self._longest[request.model])
                if (more := total + (self._app_bound(request) or worst.at(model))).over(self.caps):
                    break
                if isinstance(model, FunctionModel) and self._ran_out == self.caps:
                    break
                if request.choices and request.model not in self._heaviest:
                    if request.model in scouted:
                        break  # an app's first run goes alone, and shows what the others may need
                    scouted.add(request.model)
                wave[key], total = (request, worst), more
        return wave

    def _app_bound(self, request: Request) -> Spend | None:
        if not (seats := self._heaviest.get(request.model)):
            return None
        chosen, total = dict(request.choices), Spend()
        for seat, (calls, read, written) in seats.items():
            model = self.caller.models[chosen.get(f"seats.{seat}", seat)]
            total += replace(Usage(read, written).at(model), calls=calls)
        return total

    def _with_purse(self, wave: Wave) -> Asked:
        """The wave's functions share the room that its other calls and their stored runs leave."""
        models = self.caller.models
        asked = [(key, request) for key, (request, _) in wave.items()]
        if not (
            functions := {key for key, request in asked if isinstance(models[request.model], FunctionModel)}
        ):
            return asked
        others = (worst.at(models[r.model]) for key, (r, worst) in wave.items() if key not in functions)
        purse = Purse(self.caps, sum(others, self.spent), self._inner, self._longest)
        for key in functions:
            stored = self.caller.recall(key, wave[key][0])
            if stored and not stored.inner:
                purse.spent += Spend(calls=1)
            for call in stored.inner if stored else ():
                purse.charge(bytes.fromhex(call.key), Usage(*call.charged).at(models[call.model]))
        return [(key, replace(r, purse=purse) if key in functions else r) for key, r in asked]

    async def _answer(self, wave: Wave, phase: str, on_reply: Callable[[], None]) -> Sequence[Reply]:
        asked = self._with_purse(wave)
        return await self.caller.answer(asked, phase, on_reply, tolerate_errors=True)

    async def _charge(self, wave: Wave, phase: str) -> None:
        landed, total = count(self.spent.calls + 1), max(self.calls_total, self.spent.calls + len(wave))
        replies = await self._answer(wave, phase, lambda: self.on_event(Event(phase, next(landed), total)))
        for (key, (request, worst)), reply in zip(wave.items(), replies, strict=True):
            self._book_app(request, reply.inner, phase)
            if reply.failure == "over_budget":
                self._ran_out = self.caps
                continue
            self._charged[key] = self.paid[request] = reply
            if not reply.inner:
                self._book(request.model, usage(reply, worst), worst, reply.output_tokens or 0, phase)
        metrics = {"tokens": self.spent.tokens, "usd": self.spent.usd}
        self.on_event(Event(phase, self.spent.calls, self.calls_total, metrics=metrics))

    def _book(self, name: str, used: Usage, worst: Usage, written: int, phase: str) -> None:
        cost = used.at(model := self.caller.models[name])
        self._longest[name] = max(self._longest[name], written)
        self._reserved += worst.at(model)
        self.spent += cost
        self.by_phase[phase] += cost

    def _book_app(self, request: Request, calls: Sequence[InnerCall], phase: str) -> None:
        if not (calls or request.choices):
            return
        heaviest = self._heaviest[request.model] = dict(self._heaviest.get(request.model, {}))
        for seat in sorted({call.seat for call in calls}):
            worst = [Usage(*call.worst) for call in calls if call.seat == seat]
            load = len(worst), sum(w.input_tokens for w in worst), sum(w.output_tokens for w in worst)
            heaviest[seat] = tuple(map(max, load, heaviest.get(seat, load)))
        for call in sorted(calls, key=lambda call: call.key):  # not in the order in which they landed
            if (key := bytes.fromhex(call.key)) not in self._inner:
                self._inner.add(key)
                self._book(call.model, Usage(*call.charged), Usage(*call.worst), call.used[1], phase)


class SharedBudget(Budget):
    """One of several budgets that draw on a `payer`, which is charged only for calls that are new to it.

    When the payer has no room, this one ends too, and is `cut_short`.
    """

    def __init__(self, payer: Budget, caps: Caps, phase: str) -> None:
        super().__init__(payer.caller, caps)
        self.payer, self.phase, self.cut_short = payer, phase, False

    def _admit(self, blocked: Iterable[Asked]) -> Wave:
        wanted = super()._admit(blocked)
        new = self.payer._admit([(key, request)] for key, (request, _) in wanted.items())
        wave = {key: call for key, call in wanted.items() if key in self.payer._charged} | new
        if wanted and not wave:
            self.caps, self.cut_short = Caps(calls=self.spent.calls), True
        return wave

    async def _answer(self, wave: Wave, phase: str, on_reply: Callable[[], None]) -> Sequence[Reply]:
        known = self.payer._charged
        if new := {key: call for key, call in wave.items() if key not in known}:
            await self.payer._charge(new, self.phase)
        if not wave.keys() <= known.keys():
            self.caps, self.cut_short = Caps(calls=self.spent.calls), True
        return [known.get(key, Reply("", 0, 0, failure="over_budget")) for key in wave]
