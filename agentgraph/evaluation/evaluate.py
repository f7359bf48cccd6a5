"""A team's accuracy and cost on labelled tasks, beside the baselines."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from statistics import median
from typing import NamedTuple

from agentgraph import stats
from agentgraph.errors import LimitReached
from agentgraph.evaluation.allowance import as_part, fit, safe_size, sample, sampled_note
from agentgraph.evaluation.baselines import by_priority, field, preparation, wanted
from agentgraph.evaluation.candidate import Candidate
from agentgraph.evaluation.estimate import evaluation_calls
from agentgraph.evaluation.harness import Entry, Harness
from agentgraph.evaluation.results import Evaluation, Row
from agentgraph.evaluation.scorecard import Scorecard, summary
from agentgraph.evaluation.transcripts import Transcripts
from agentgraph.evaluation.verdicts import cautions, cross_validated, kept_own, standing
from agentgraph.events import Callback, Event, ignore
from agentgraph.llm.gather import all_of
from agentgraph.tasks.task import Task
from agentgraph.team.evaluator import Evaluator

Scored = tuple[Candidate, Scorecard]


class Fold(NamedTuple):
    """Tasks, with the team and the entry that answer them."""

    evaluator: Evaluator
    tasks: Sequence[Task]
    entry: Entry


async def evaluate(
    evaluator: Evaluator, tasks: Sequence[Task], entry: Entry, on_event: Callback = ignore, cap: str = "limit"
) -> Evaluation:
    """Every row is scored on the same tasks, with the same faulty seats, so differences are paired.

    Under an `Allowance` too small for everything, the baselines that decide get as many tasks as it pays
    for. The others follow while they fit. `cap` is the setting that the notes tell the user to raise.
    """
    return await evaluate_folds([Fold(evaluator, tasks, entry)], on_event, cap)


async def evaluate_folds(
    folds: Sequence[Fold], on_event: Callback = ignore, cap: str = "limit"
) -> Evaluation:
    """The same for tasks in several folds, each with a team that was trained on the others."""
    team, runner = folds[0].evaluator.team, folds[0].evaluator.runner
    offered = sum(len(fold.tasks) for fold in folds)
    names = list(dict.fromkeys(n for e, tasks, entry in folds for n in wanted(Harness(e, tasks, ""), entry)))

    def calls(baselines: Sequence[str]) -> int:
        return sum(
            evaluation_calls(e, t, replace(entry, baselines=baselines)).total() for e, t, entry in folds
        )

    first, rest = names, list[str]()
    if safe_size(runner, offered, calls(names)) < offered:
        first, rest = by_priority(names)

    async def compare(size: int) -> list[_Comparison]:
        parts = _sampled(folds, sample(team, offered, size))
        progress = as_part(on_event, size / offered)
        harnesses = [Harness(evaluator, tasks, "evaluate") for evaluator, tasks, _ in parts]

        def report(event: Event) -> None:
            done, total = sum(h.done for h in harnesses), sum(h.total or 0 for h in harnesses)
            progress(replace(event, done=done, total=total))

        for harness, part in zip(harnesses, parts, strict=True):
            harness.on_event = report
            harness.expect(1 + preparation(harness, part.entry) + len(names))
        entries = [replace(part.entry, baselines=first) for part in parts]
        return await all_of(map(_Comparison.of, harnesses, entries))

    comparisons = await fit(compare, runner, offered, calls(first))
    left_out = []
    for name in rest:
        for comparison in comparisons:
            if not await comparison.add(name):
                left_out.append(name)
                break
    result = _result(comparisons, names, len(folds))
    result.left_out, result.offered = left_out, offered
    result.notes += sampled_note(result.tasks, offered, cap)
    if left_out:
        result.notes.append(f"These baselines did not fit within {cap}: {', '.join(left_out)}.")
    return result


def _sampled(folds: Sequence[Fold], places: Sequence[int]) -> list[Fold]:
    """The folds cut down to these places, which count through all their tasks."""
    parts = []
    for (evaluator, tasks, entry), end in zip(folds, accumulate(len(f.tasks) for f in folds), strict=True):
        start = end - len(tasks)
        if own := [place - start for place in places if start <= place < end]:
            parts.append(Fold(evaluator, [tasks[place] for place in own], entry.on(own)))
    others = [[task for other in parts if other is not part for task in other.tasks] for part in parts]
    return [
        part._replace(entry=replace(part.entry, others=rest))
        for part, rest in zip(parts, others, strict=True)
    ]


@dataclass
class _Comparison:
    harness: Harness
    entry: Entry
    own: Candidate
    scorecard: Scorecard
    transcripts: Transcripts
    rivals: dict[str, Scored]

    @classmethod
    async def of(cls, harness: Harness, entry: Entry) -> "_Comparison":
        own, transcripts = entry.candidate(harness.evaluator.team, len(harness.tasks)), Transcripts()
        scorecard = await harness.run(own, watch=transcripts.watch)
        rivals = await field(harness, entry, own, scorecard)
        runs = await all_of(harness.run(rival) for rival in rivals)
        scored = {rival.name: (rival, run) for rival, run in zip(rivals, runs, strict=True)}
        return cls(harness, entry, own, scorecard, transcripts, scored)

    async def add(self, name: str) -> bool:
        """One more baseline, if it can be paid for on every task."""
        harness, entry = self.harness, replace(self.entry, baselines=[name])
        evaluator, tasks = harness.evaluator, harness.tasks
        if not wanted(harness, entry):
            return True
        try:
            (rival,) = await field(Harness(evaluator, tasks, harness.phase), entry, self.own, self.scorecard)
            run = await fit(
                lambda size: Harness(evaluator, tasks[:size], harness.phase).run(rival),
                evaluator.runner,
                len(tasks),
                evaluation_calls(evaluator, tasks, entry).total(),
                whole=True,
            )
        except LimitReached:
            return False
        finally:
            harness.skip()
        self.rivals[name] = rival, run
        return True


def _result(comparisons: Sequence[_Comparison], order: Sequence[str], folds: int) -> Evaluation:
    candidate, own = _joined([(each.own, each.scorecard) for each in comparisons])
    shared = [name for name in order if all(name in each.rivals for each in comparisons)]
    rivals = [_joined([each.rivals[name] for each in comparisons]) for name in shared]
    leads = [stats.paired(own.scores, run.scores) for _, run in rivals]
    stats.correct(leads)
    rows = [Row(**summary(candidate, [own]))]
    rows += [Row(**summary(c, [run]), lead=lead) for (c, run), lead in zip(rivals, leads, strict=True)]
    # A baseline that is the team's own graph under another name says nothing of what tasks can detect.
    sizes = [gap.detectable for gap, (_, run) in zip(leads, rivals, strict=True) if run.differs_from(own)]
    transcripts = Transcripts.joined([each.transcripts for each in comparisons])
    return Evaluation(
        verdict=(cross_validated(folds) if folds > 1 else kept_own(rows)) + standing(rows),
        tasks=len(own.scores),
        folds=folds if folds > 1 else None,
        detectable=median(sizes) if sizes else stats.detectable_unpaired(own.scores),
        rows=rows,
        notes=cautions(candidate.team, rows[:1], rows[1:]),
        transcripts=transcripts.chosen(),
        transcript_counts=transcripts.counts(),
    )


def _joined(parts: Sequence[Scored]) -> Scored:
    candidates, scorecards = zip(*parts, strict=True)
    note, *other_notes = dict.fromkeys(candidate.note for candidate in candidates)
    graphs = tuple(graph for candidate in candidates for graph in candidate.topologies)
    whole = replace(candidates[0], topologies=graphs, note="varies by fold" if other_notes else note)
    return whole, Scorecard.joined(scorecards)
