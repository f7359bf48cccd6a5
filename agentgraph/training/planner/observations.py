"""Makes the planner's calls, and records each as an observation of one agent under one ancestry.

Answers are coded per task: NONE for an abstention, RIGHT, and the wrong ones from WRONG upwards in the
order in which they first appeared. What is learned on one task therefore carries over to all.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import torch
from torch import Tensor

from agentgraph.graph.program import Program
from agentgraph.graph.topology import DECISION
from agentgraph.seeds import rng
from agentgraph.tasks.kinds import kind_of
from agentgraph.tasks.task import Task
from agentgraph.team.attack import Seating
from agentgraph.team.executor import Rollout, Slot, Transcript, play
from agentgraph.team.team import Team
from agentgraph.team.vote import Plurality
from agentgraph.training.learners import CrossFitted
from agentgraph.training.objective import Choices, Cost, Objective, choices_of
from agentgraph.training.planner.ancestry import Ancestry, Link, ancestries, leading_to
from agentgraph.training.planner.roster import Roster
from agentgraph.training.problem import Problem
from agentgraph.training.sampler import TaskSampler

UNSEEN, NONE, RIGHT, WRONG = -1, 0, 1, 2
OPEN_OPTIONS = 26  # answers told apart where a task lists no options, or more than this
COMPARABLE = {"choice", "label", "number", "text", "math"}


class Trial(NamedTuple):
    """A program to run on a recorded task. A probe ends at its `listener`, whose answer is what counts."""

    program: Program
    task: int
    listener: str | None = None
    seating: Seating | None = None


class Response(NamedTuple):
    """What a respondent answered, having read messages that gave the answers `said`."""

    who: int
    task: int
    links: frozenset[Link] = frozenset()
    said: tuple[int, ...] = ()
    answer: int = UNSEEN
    usage: float = 0  # its tokens or dollars
    failed: bool = False


@dataclass
class Record:
    """A task and its answers' codes. A graded answer is RIGHT if its score is over the task's random `bar`.

    That rounding is unbiased, and the same for every agent.
    """

    task: Task
    bar: float
    codes: dict[str | None, int] = field(default_factory=lambda: {None: NONE})

    @property
    def options(self) -> int:
        return max(2, min(len(kind_of(self.task).options(self.task)) or OPEN_OPTIONS, OPEN_OPTIONS))

    def add(self, answer: str, score: float) -> None:
        kind, wrong = kind_of(self.task), {known: c for known, c in self.codes.items() if c >= WRONG}
        alike = (code for known, code in wrong.items() if kind.same(self.task, known, answer))
        fresh = WRONG + len(set(wrong.values())) % (self.options - 1)
        self.codes[answer] = RIGHT if score > self.bar else next(alike, fresh)


class Observations:
    def __init__(self, problem: Problem, objective: Objective, sampler: TaskSampler) -> None:
        self.problem, self.objective, self.sampler = problem, objective, sampler
        self.evaluator, self.space, self.team = problem.evaluator, problem.space, problem.evaluator.team
        self.roster = Roster(self.team, self.evaluator.placements, self.evaluator.grader.scorer is not None)
        self.records: list[Record] = []
        self.scores: defaultdict[Program, dict[int, float]] = defaultdict(dict)  # of whole rollouts, by task
        self.made: defaultdict[int, set[int]] = defaultdict(set)  # the tasks on which each call was made
        self.typical = 0.0  # the share of the budget that a call takes, with everyone asked alike
        self.scripted: set[int] = set()  # respondents whose turn needs no call
        # Whether agreeing answers pool their votes, and each is simply right or wrong.
        self.comparable = {task.kind for task in problem.tasks} <= COMPARABLE
        self.teams = CrossFitted(problem, sampler.pool)
        self._responses: defaultdict[tuple[str, Choices], list[Response]] = defaultdict(list)
        self._seen: set[tuple[int, int, bool, str]] = set()
        self._probing = replace(self.team, decision=Plurality())

    def __len__(self) -> int:
        return len(self._seen)

    def open(self, count: int) -> int:
        """Draws tasks until this many are recorded, or the pool is empty. Returns how many there are."""
        while len(self.records) < min(count, len(self.sampler.pool)):
            task = self.sampler.draw()
            self.records.append(Record(task, rng("bar", self.team.seed, task.id).random()))
        return len(self.records)

    def responses(self, program: Program) -> list[Response]:
        """Those that the agents gave with the program's choices."""
        return [r for name in self.roster.graded for r in self._responses[name, choices_of(program, name)]]

    def solo_table(self, program: Program) -> Tensor:
        """The answers [T, respondents] given with no optional edge upstream."""
        table = [[UNSEEN] * len(self.roster) for _ in self.records]
        for response in self.responses(program):
            if not response.links:
                table[response.task][response.who] = response.answer
        return torch.tensor(table, dtype=torch.long).view(len(table), len(self.roster))

    def options(self) -> Tensor:
        return torch.tensor([record.options for record in self.records])

    def ancestries(self, program: Program) -> dict[Slot, Ancestry]:
        return ancestries(program, self.team.rounds, self.space.required)

    def solo(self, program: Program, who: int, task: int) -> Trial:
        respondent = self.roster.respondents[who]
        alone = program.along(leading_to(self.space, respondent.node, ()))
        return Trial(alone, task, respondent.node, respondent.seating)

    def calls(self, trial: Trial) -> dict[Slot, Ancestry]:
        """Its agents' turns, with its listener's last. No judge hears a probe of a member."""
        unheard = DECISION if trial.listener not in (None, DECISION) else None
        turns = self.ancestries(trial.program).items()
        return {slot: turn for slot, turn in turns if slot[0] in self.objective.agents and slot[0] != unheard}

    def unpaid(self, trial: Trial) -> dict[int, Cost]:
        """The calls, by key, that running it would add."""
        return {
            ancestry.key: self.objective.turn(trial.program, name, (sender for sender, _ in ancestry.senders))
            for (name, _), ancestry in self.calls(trial).items()
            if trial.task not in self.made[ancestry.key]
        }

    async def run(self, trials: Sequence[Trial]) -> None:
        """As many as the budget allows, in order."""
        work = [play(await self._team(trial), self._rollout(trial)) for trial in trials]
        transcripts = await self.evaluator.runner.run_all(work, "train")
        done = [(trial, told) for trial, told in zip(trials, transcripts, strict=True) if told]
        asked = list(
            dict.fromkeys(
                (trial.task, answer)
                for trial, told in done
                for answer in (*([] if trial.listener else [told.answer]), *self._answers(told).values())
            )
        )
        pairs = [(self.records[task].task, answer) for task, answer in asked]
        grades = await self.evaluator.grader.scores(pairs, self.evaluator.runner, "train")
        scores = {pair: grade for pair, grade in zip(asked, grades, strict=True) if grade is not None}
        for (task, answer), score in scores.items():
            self.comparable &= score in (0, 1)
            if answer is not None and answer not in self.records[task].codes:
                self.records[task].add(answer, score)
        for trial, told in done:
            self._note(trial, told)
            if not trial.listener and (trial.task, told.answer) in scores:
                self.scores[trial.program][trial.task] = scores[trial.task, told.answer]

    async def _team(self, trial: Trial) -> Team:
        if trial.listener is None:
            return await self.teams.team(trial.program, self.records[trial.task].task)
        team = self.team if trial.listener == DECISION else self._probing
        return team.running(trial.program) if trial.program.choices else team

    def _rollout(self, trial: Trial) -> Rollout:
        rollout = self.evaluator.rollout(trial.program.topology, self.records[trial.task].task)
        return rollout if trial.seating is None else replace(rollout, seating=trial.seating)

    def _answers(self, told: Transcript) -> dict[Slot, str | None]:
        """Each graded turn's answer as it arrived, which differs from what was said on an attacked edge."""
        messages = [*(turn.message for turn in told.turns), *(m for turn in told.turns for m in turn.inbox)]
        return {(m.sender, m.round): m.answer for m in messages if m.sender in self.roster.seated}

    def _note(self, trial: Trial, told: Transcript) -> None:
        program, task, seating = trial.program, trial.task, self._rollout(trial).seating
        codes = {slot: self.records[task].codes.get(answer) for slot, answer in self._answers(told).items()}
        if None in codes.values():  # the budget ended before a judge had graded it
            return
        upstream, fresh = self.calls(trial), []
        for turn in told.turns:
            name, round_ = slot = turn.message.sender, turn.message.round
            if (ancestry := upstream.get(slot)) is None:
                continue
            attack = seating.get(name)
            mark = (ancestry.key, task, bool(attack), attack.name if attack else "")
            if mark in self._seen:
                continue
            self._seen.add(mark)
            self.made[ancestry.key].add(task)
            fresh.append(turn)
            if (answer := codes.get((name, round_))) is not None:
                who, heard = self.roster.at(name, seating), {(m.sender, m.round): m for m in turn.inbox}
                known = self.records[task].codes
                votes = {slot: known.get(m.answer, NONE) for slot, m in heard.items() if slot in codes}
                said = tuple(votes.get(slot, NONE) for slot in ancestry.senders if slot in heard)
                usage = (turn.reply and turn.reply.usd) or turn.tokens
                response = Response(who, task, ancestry.links, said, answer, usage, turn.failed)
                self._responses[name, choices_of(program, name)].append(response)
                self.scripted.update([who] * (turn.reply is None))
        self.objective.note(program, fresh)


def repeats(responses: Sequence[Response]) -> Counter[tuple[int, int]]:
    """How often each respondent has read others on each task."""
    return Counter((response.who, response.task) for response in responses if response.links)
