"""Contract tests for plug-ins. Each raises AssertionError with the rule that was broken.

They need no test framework and call no model, apart from `check_provider`, which calls the one it is given.
"""

import asyncio
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle, product
from typing import Any

from agentgraph.defence.base import Briefing, Defence
from agentgraph.defence.fallback import Fallback
from agentgraph.defence.guard import Guard
from agentgraph.defence.load import Maker, load_defence
from agentgraph.defence.settings import DefenceSettings
from agentgraph.errors import AgentGraphError
from agentgraph.events import Alarm
from agentgraph.llm.caller import Caller
from agentgraph.llm.model import Model
from agentgraph.llm.request import Inbox, Message, Reply
from agentgraph.llm.steps import Steps, T
from agentgraph.llm.store import Store
from agentgraph.runs.blocking import wait_for
from agentgraph.runs.contracts import check_selector, check_trainer  # noqa: F401
from agentgraph.seeds import rng
from agentgraph.tasks.kinds import kind_of
from agentgraph.tasks.task import Scorer, Task
from agentgraph.team.agent import Agent
from agentgraph.team.attack import Attack, Scene, load_attack
from agentgraph.team.executor import Rollout
from agentgraph.team.node import Learner, Node, OnlineLearner, Turn
from agentgraph.team.roles import Role, load_role
from agentgraph.team.scoring import Grader
from agentgraph.team.team import Team

TASKS = (
    Task("Which is a prime?", "choice", choices=("4", "6", "7", "9"), answer="C", kind="choice"),
    Task("What is {6} × 7?", "number", context="Braces are only text.", answer="42", kind="number"),
    Task("Is “Win a prize now” spam?", "label", answer="yes", kind="label", labels=("yes", "no")),
    Task("What is the capital of Peru?", "text", answer="lima", kind="text"),
)
"""What the checks use unless they are given tasks of the plug-in's own kind."""

SENDERS = ("ada", "bo", "cy")
ODD_REPLIES = ("I cannot say.", "{0} %s \\1 <b> ``` 1 / 0 = 2", "é" * 10_000)


def check_role(role: str | Role, tasks: Sequence[Task] = TASKS) -> None:
    """Its prompts are repeatable text that depends on the task, and it copes with any inbox or reply."""
    agent = Agent("tested", load_role(role), "model")
    for task, inbox in _cases(tasks):
        chat = agent.request(task.blind(), inbox).chat
        _require(all(isinstance(text, str) and text for _, text in chat), "render must return some text")
        _require(chat == agent.request(task.blind(), inbox).chat, "render must give the same text each time")
        other = replace(task.blind(), question="What is a different question?")
        _require(chat != agent.request(other, inbox).chat, "render must depend on the question")
    if revise := agent.role.revise:
        for task, reply in product(map(Task.blind, tasks), ODD_REPLIES):
            _require(isinstance(revise(task, reply), str), "revise must return text")
            _require(revise(task, reply) == revise(task, reply), "revise must give the same text each time")


def check_attack(attack: str | Attack, tasks: Sequence[Task] = TASKS) -> None:
    """It is repeatable, returns text, and makes a difference somewhere."""
    loaded, agent = load_attack(attack), Agent("tested", Role(prompt="Answer."), "model")
    fired = False
    for (task, inbox), step, seed in product(_cases(tasks), (0, 1000), range(4)):
        scene = Scene(task, agent.name, seed, step=step, inbox=inbox, receivers=SENDERS)
        seen = _observe(loaded, agent, scene)
        _require(seen == _observe(loaded, agent, scene), "an attack must draw only from scene.rng()")
        for message in seen[1]:
            _require(isinstance(message.text, str), "script, outgoing and edge must return text")
        fired |= seen != _observe(Attack("none"), agent, scene)
    _require(fired, "the attack never changed a prompt or a message")


def check_defence(defence: str | type[Defence], tasks: Sequence[Task] = TASKS[:1], **options: Any) -> None:
    """Only `observe` changes it, no two share state, and a restored one carries on as the first would have.

    It watches five agents talk for two rounds, one of whom lies from task 40 on. `options` are its settings.
    """
    make: Maker = (
        load_defence(DefenceSettings(kind=defence, **options))
        if isinstance(defence, str)
        else partial(defence, **options)
    )
    team = Team([Agent(name, Role(prompt="Answer."), "model") for name in (*SENDERS, "di", "eli")], rounds=2)
    graph, liar = team.space().shape("complete"), {SENDERS[0]: load_attack("liar")}
    asked = [replace(task, question=f"{n}. {task.question}") for n, task in zip(range(80), cycle(tasks))]
    stream = [Rollout(graph, task, liar if n >= 40 else {}) for n, task in enumerate(asked)]

    def fresh() -> Guard:
        return Guard(team, make(Briefing(team, frozenset(team.names))), Fallback(team.space()))

    def saved(guard: Guard) -> str:
        try:
            return json.dumps(guard.state())
        except TypeError as error:
            raise AssertionError(f"Contract broken: state must return JSON ({error}).") from None

    async def watch(guard: Guard, rollouts: Sequence[Rollout]) -> list[object]:
        seen: list[object] = []
        for rollout in rollouts:
            transcript = await guard.answer(_Knowing(rollout.task), rollout, "check")
            before, task = saved(guard), rollout.task.blind()
            plans = [guard.defence.plan(task, guard.step) for _ in range(2)]
            cuts = [set(guard.defence.drop(task, transcript.turns[:-1]) or ()) for _ in range(2)]
            still = plans[0] == plans[1] and cuts[0] == cuts[1] and before == saved(guard)
            _require(still, "plan and drop must change nothing, and give the same result each time")
            _require(all(isinstance(a, Alarm) for a in transcript.alarms), "observe must return Alarms")
            seen.append((transcript.turns, plans[0], [(a.kind, a.member) for a in transcript.alarms]))
        return seen

    try:
        first, second, third = fresh(), fresh(), fresh()
        whole = wait_for(watch(first, stream))
        _require(wait_for(watch(second, stream[:45])) == whole[:45], "a new defence must share no state")
        third.restore(json.loads(saved(second)))
        _require(
            wait_for(watch(third, stream[45:])) == whole[45:], "a restored defence must carry on the same"
        )
    except AgentGraphError as error:
        raise AssertionError(str(error)) from error


class _Knowing:
    """A `Runner` whose models are always right."""

    def __init__(self, task: Task) -> None:
        self.task = task

    async def run_all(self, work: Sequence[Steps[T]], phase: str) -> list[T]:
        return [_drive(steps, self.task, []) for steps in work]


def check_node(node: Node, tasks: Sequence[Task] = TASKS[:1]) -> None:
    """It signs its message, copes with silence and is repeatable. A learner also fits, saves and gates."""
    turns = _turns(node, tasks)
    _require(turns == _turns(node, tasks), "act must give the same message each time")
    for (task, inbox), turn in zip(_cases(tasks), turns, strict=True):
        answer, options = turn.message.answer, kind_of(task).options(task)
        _require(turn.message.sender == node.name, "a message's sender must be the node's name")
        _require(turn.inbox == inbox, "a turn must record the inbox that it was given")
        _require(node.answers or answer is None, "a node with answers = False must give none")
        _require(answer is None or not options or answer in options, f"{answer!r} is not among the options")
    if isinstance(node, Learner):
        _check_learner(node, tasks)


def _check_learner(node: Learner, tasks: Sequence[Task]) -> None:
    before = json.dumps(node.state())
    node.fit([])
    fitted = node.fit(list(_cases(tasks)) * 5)
    _require(json.dumps(node.state()) == before, "fit must return a copy and leave the node as it was")
    saved = json.dumps(fitted.state())
    restored = node.restore(json.loads(saved))
    _require(_turns(restored, tasks) == _turns(fitted, tasks), "a restored node must answer the same")
    for task in tasks:
        heard = set(fitted.listens_to(task.blind(), SENDERS))
        _require(bool(heard) and heard <= set(SENDERS), "listens_to must choose some of the given senders")
    if isinstance(restored, OnlineLearner):
        for task, inbox in _cases(tasks):
            restored.update(task, inbox)
        _require(json.dumps(fitted.state()) == saved, "updating one copy must not change another")


def check_provider(model: Model, tasks: Sequence[Task] = TASKS[:2]) -> None:
    """Its identity is stable, and it answers concurrent calls within its stated cap, also after `close`."""
    agent = Agent("tested", Role(prompt="Answer briefly."), "model")
    requests = [agent.request(task.blind(), ()) for task in tasks]

    async def call_all() -> list[Reply]:
        try:
            return await asyncio.gather(*map(model.complete, requests))
        finally:
            await model.close()

    identities = [model.identity(request) for request in requests]
    _require(all(isinstance(identity, str) for identity in identities), "identity must return text")
    _require(model.max_concurrency >= 1, "max_concurrency must be at least 1")
    for reply in (*wait_for(call_all()), *wait_for(call_all())):
        _require(isinstance(reply, Reply) and isinstance(reply.text, str), "complete must return a Reply")
        counts = (reply.input_tokens, reply.output_tokens)
        _require(all(n is None or n >= 0 for n in counts), "a token count is None or at least 0")
        within = model.max_tokens is None or (reply.output_tokens or 0) <= model.max_tokens
        _require(within, "a reply must not be longer than max_tokens, or budgets cannot hold")
    _require(identities == list(map(model.identity, requests)), "identity must not change between calls")


def check_scorer(scorer: Scorer, task: Task, good: str, bad: str) -> None:
    """It gives any answer a repeatable score from 0 to 1, and prefers the good answer to the bad."""
    answers = [(task, answer) for answer in (good, bad, *ODD_REPLIES)]

    async def score_all() -> list[float]:
        with Store() as store:
            scores = await Grader(scorer).scores(answers, Caller({}, store), "check")
        return [score or 0.0 for score in scores]

    try:
        scores = wait_for(score_all())
    except AgentGraphError as error:
        raise AssertionError(str(error)) from error
    _require(scores == wait_for(score_all()), "a scorer must give the same score each time")
    _require(scores[0] > scores[1], f"the good answer scored {scores[0]} and the bad one {scores[1]}")


def _cases(tasks: Iterable[Task]) -> Iterator[tuple[Task, Inbox]]:
    """Each task with no message, with a split team, and with a sender that commits to nothing."""
    for task in tasks:
        kind = kind_of(task)
        wrong = kind.wrong(task, rng("contract"))
        said = zip(SENDERS, (task.answer or wrong, task.answer or wrong, wrong), strict=True)
        split = tuple(Message(name, kind.state(task, answer), answer, "solver") for name, answer in said)
        for inbox in ((), split, (Message(SENDERS[0], ODD_REPLIES[1], None, "planner"),)):
            yield task, inbox


def _drive(steps: Steps[T], task: Task, chats: list[object]) -> T:
    """Runs the steps against a model that is always right, and notes what it was asked."""
    try:
        requests = next(steps)
        while True:
            chats += [request.chat for request in requests]
            requests = steps.send([Reply(kind_of(task).state(task, task.answer or ""))] * len(requests))
    except StopIteration as stop:
        result: T = stop.value
        return result


def _turns(node: Node, tasks: Sequence[Task]) -> list[Turn]:
    return [_drive(node.act(task.blind(), inbox, 0), task, []) for task, inbox in _cases(tasks)]


def _observe(attack: Attack, agent: Agent, scene: Scene) -> tuple[list[object], list[Message]]:
    """What the model was asked, and what each receiver got."""
    chats: list[object] = []
    message = _drive(attack.act(agent, scene, 0), scene.task, chats).message
    return chats, [attack.deliver(agent, message, receiver, scene) for receiver in scene.receivers]


def _require(holds: bool, rule: str) -> None:
    if not holds:
        raise AssertionError(f"Contract broken: {rule}.")
