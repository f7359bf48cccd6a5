"""One run of a user's function, as `client()` and `switch()` see it.

The calls that it makes are ordinary calls, each stored, limited and entered in the ledger by itself. Its own
reply lists them, so that whoever recalls that reply knows what it cost without running it again.
"""

from __future__ import annotations

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

from agentgraph.errors import AgentGraphError, InputError, RunError, unknown
from agentgraph.llm.body import raw_request
from agentgraph.llm.ledger import check_enforceable, counted, usage, worst_case
from agentgraph.llm.limit import OverBudget
from agentgraph.llm.model import FunctionError, Model, Transient, call_key, is_function, version
from agentgraph.llm.request import InnerCall, Reply, Request
from agentgraph.seeds import derive

if TYPE_CHECKING:
    from agentgraph.llm.caller import Caller

Json = dict[str, Any]

UNWINDING = 1.0  # seconds that a stopped function's thread gets to end before the next task starts

_current: ContextVar[AppRun | None] = ContextVar("agentgraph_app", default=None)


class App:
    """An app's choices, and the caller that its calls go to. Only `switch` and `refuse` are thread-safe."""

    deployed: ClassVar[App | None] = None  # serves the calls that belong to no run
    live = False  # whether a person is waiting, who wants words as they come and timeouts kept
    ended = False

    def __init__(self, caller: Caller, choices: tuple[tuple[str, str], ...], phase: str) -> None:
        self.caller, self.phase = caller, phase
        self.seats, self.switches = (
            {name.removeprefix(key): option for name, option in choices if name.startswith(key)}
            for key in ("seats.", "switches.")
        )

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        """Where `call` must be awaited."""
        raise NotImplementedError

    async def call(self, fields: Json, on_delta: Callable[[Json], None] | None = None) -> Reply:
        """The reply to a chat completions request."""
        raise NotImplementedError

    def refuse(self, error: AgentGraphError) -> AgentGraphError:
        """Hears of a mistake in the app's code or config, and returns it to be raised."""
        return error

    def switch(self, name: str) -> bool:
        if name not in self.switches:
            problem = f"The code asks for the switch {name!r}. Add it to the member's `switches`."
            raise self.refuse(InputError(problem))
        return self.switches[name] == "on"

    def model(self, seat: str) -> str:
        """The entry of `models` that answers to this name."""
        models = self.caller.models
        if (name := self.seats.get(seat, seat)) not in models or is_function(models[name]):
            entries = [name for name, model in models.items() if not is_function(model)]
            problem = unknown("seat or model", seat, {*self.seats, *entries})
            raise self.refuse(InputError(f"{problem} To use this name, add it to the member's `seats`."))
        return name


class AppRun(App):
    """`wanted()` tells whether anyone still waits for the function, and `on_first` hears of its first call.

    Its `seconds` are the function's own plus the longest chain of calls that waited for one another, each
    as long as it took when it was made. So a reply from the store makes no app look quick.
    """

    running: ClassVar[set[AppRun]] = set()
    threaded: ClassVar[set[AppRun]] = set()  # whose function is in a thread, which can outlive its run

    def __init__(
        self,
        caller: Caller,
        request: Request,
        phase: str,
        wanted: Callable[[], bool],
        on_first: Callable[[], None],
        on_reply: Callable[[Reply], None],
    ) -> None:
        super().__init__(caller, request.choices, phase)
        self.request, self._wanted, self._on_first, self._on_reply = request, wanted, on_first, on_reply
        self._loop = asyncio.get_running_loop()
        self._halt: asyncio.Future[Exception] = self._loop.create_future()
        self._asked: Counter[tuple[str, bytes]] = Counter()
        self._open: set[asyncio.Task[Reply]] = set()
        self._made: list[InnerCall] = []
        self._seconds, self._idle_since = 0.0, time.perf_counter()
        self.repeatable = True  # false once a call has failed that may go well another time

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        return self._loop

    @property
    def called(self) -> bool:
        return bool(self._asked)

    async def watch(self, function: Awaitable[Reply], tolerant: bool) -> Reply:
        """The function's reply, with its calls. What stops the run is raised even if the code caught it."""
        token = _current.set(self)
        task = asyncio.ensure_future(function)
        _current.reset(token)
        self.running.add(self)
        try:
            await asyncio.wait((task, self._halt), return_when=asyncio.FIRST_COMPLETED)
            self.ended = True
            if self._open and (not self._halt.done() or isinstance(self._halt.result(), OverBudget)):
                await asyncio.wait(self._open)  # calls that it left behind are paid for too
            if not task.done() and self in self.threaded:
                await asyncio.wait([task], timeout=UNWINDING)
            reply = self._outcome(task, tolerant)
        finally:
            self.ended = True
            self.running.discard(self)
            for piece in (task, *self._open):
                piece.cancel()
                piece.add_done_callback(_seen)
        if not self._made:
            return reply
        read, written, cached = map(sum, zip(*(call.used for call in self._made), strict=True))
        return replace(
            reply,
            input_tokens=read,
            output_tokens=written,
            cached_tokens=cached,
            seconds=self._seconds + time.perf_counter() - self._idle_since,
            inner=tuple(self._made),
        )

    def _outcome(self, task: asyncio.Future[Reply], tolerant: bool) -> Reply:
        if self._halt.done():
            if isinstance(error := self._halt.result(), OverBudget):
                return Reply("", 0, 0, failure="over_budget")
            raise error
        # Where a model turned its call down, only this task fails, as it would for an agent.
        if isinstance(raised := task.exception(), FunctionError) and (tolerant or not self.repeatable):
            return Reply("", 0, 0, failure="error", error=str(raised))
        return task.result()

    def refuse(self, error: AgentGraphError) -> AgentGraphError:
        if not self.ended:
            self._loop.call_soon_threadsafe(self._stop, error)
        return error

    def _stop(self, error: Exception) -> None:
        if not self._halt.done():
            self._halt.set_result(error)

    async def call(self, fields: Json, on_delta: Callable[[Json], None] | None = None) -> Reply:
        if not self._wanted():
            self._stop(Transient("nobody was waiting for its reply", billed=False))
        if self.ended or self._halt.done():
            raise RunError("The run that this call belongs to has ended.")
        seat, outer = fields["model"], self.request
        request = raw_request(self.model(seat), fields, task=outer.task, member=outer.member)
        if not self.called:
            self._on_first()
        # Asking again, or asking another seat, is asking for another sample.
        self._asked[same := (seat, call_key(self.caller.models[request.model], request))] += 1
        request = replace(request, sample=(derive(outer.model, seat, self._asked[same]), outer.sample[1]))
        if not self._open:
            self._seconds += time.perf_counter() - self._idle_since
        self._open.add(task := asyncio.create_task(self._make(seat, request, self._seconds)))
        task.add_done_callback(_seen)
        return await asyncio.shield(task)

    async def _make(self, seat: str, request: Request, start: float) -> Reply:
        caller, purse, name = self.caller, self.request.purse, request.model
        key, model = caller.key(request), caller.models[name]
        worst = worst_case(model, request, purse.longest.get(name, 0) if purse else 0)

        def send() -> Awaitable[list[Reply]]:
            return caller.answer([(key, request)], self.phase)

        try:
            check_enforceable(caller.limit.caps, {name: model}, "limit", spare=True)
            if purse:
                check_enforceable(purse.caps, {name: model}, "train.budget", spare=True)
            (reply,) = await (purse.pay(key, model, worst, send) if purse else send())
        except AgentGraphError as error:
            self._stop(error)
            raise
        finally:
            self._open.discard(asyncio.current_task())
            self._idle_since = time.perf_counter()
        self._on_reply(reply)
        self._seconds = max(self._seconds, start + reply.seconds)
        self.repeatable &= reply.failure in (None, "refused")
        used, charged = counted(reply, request), usage(reply, worst)
        self._made.append(InnerCall(seat, name, key.hex(), version(name, model), used, charged, worst))
        return reply


def _seen(task: asyncio.Future[Any]) -> None:
    """Its error has been reported through the run, if it matters."""
    if not task.cancelled():
        task.exception()


def current_run() -> AppRun | None:
    return _current.get()


@contextmanager
def occupying_thread() -> Iterator[None]:
    """Marks the current run's function as still at work, even once nobody waits for it."""
    own = {run} if (run := _current.get()) else set()
    AppRun.threaded.update(own)
    try:
        yield
    finally:
        AppRun.threaded.difference_update(own)


def current_app(born_in: AppRun | None = None) -> App | None:
    """Whom the code that is now running works for. `born_in` is the run in which its client was made."""
    if run := _current.get() or (born_in if born_in and not born_in.ended else None):
        return run
    if not (runs := tuple(AppRun.running)):
        return App.deployed
    # The thread may work for a function that outlived its run. No other run may pay or stop for that.
    left = [run for run in tuple(AppRun.threaded) if run not in runs]
    if len(runs) == 1 and not any(run.called or run._halt.done() for run in left):
        return runs[0]
    error = InputError(
        "A thread used agentgraph.client() or switch() without its task's context, and several tasks are "
        "running. Start it with asyncio.to_thread, or as in pool.submit(contextvars.copy_context().run, "
        "work), or set `max_concurrency: 1` on the member."
    )
    for run in () if left else runs:
        run.refuse(error)
    raise error


def switch(name: str) -> bool:
    """Whether training kept the step or message of this name. Untrained, and outside any run, it is on."""
    app = current_app()
    return app.switch(name) if app else True


def is_current(reply: Reply, models: Mapping[str, Model]) -> bool:
    """Whether the models that an app called for this reply are still what they were."""
    called = {(call.model, call.version) for call in reply.inner}
    return all(name in models and version(name, models[name]) == was for name, was in called)
