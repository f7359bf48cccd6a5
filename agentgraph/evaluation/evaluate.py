"""A team's accuracy and cost on labelled tasks, beside the baselines."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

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
from agentgraph.evaluation.verdicts import cautions, kept_own, standing
from agentgraph.events import Callback, ignore
from agentgraph.llm.gather import all_of
from agentgraph.tasks.task import Task
from agentgraph.team.evaluator import Evaluator


async def evaluate(
    evaluator: Evaluator, tasks: Sequence[Task], entry: Entry, on_event: Callback = ignore, cap: str = "limit"
) -> Evaluation:
    """Every row is scored on the same tasks, with the same faulty seats, so differences are paired.

    Under an `Allowance` too small for everything, the baselines that decide get as many tasks as it pays
    for. The others follow while they fit. `cap` is the setting that the notes tell the user to raise.
    """
    names = wanted(Harness(evaluator, tasks, "evaluate"), entry)
    first, rest = names, list[str]()
    calls = evaluation_calls(evaluator, tasks, entry).total()
    if safe_size(evaluator.runner, len(tasks), calls) < len(tasks):
        first, rest = by_priority(names)
        calls = evaluation_calls(evaluator, tasks, replace(entry, baselines=first)).total()

    async def compare(size: int) -> _Comparison:
        places = sample(evaluator.team, len(tasks), size)
        progress = as_part(on_event, size / len(tasks))
        harness = Harness(evaluator, [tasks[place] for place in places], "evaluate", progress)
        harness.expect(1 + preparation(harness, entry) + len(names))
        return await _Comparison.of(harness, replace(entry.on(places), baselines=first))

    comparison = await fit(compare, evaluator.runner, len(tasks), calls)
    left_out = [name for name in rest if not await comparison.add(name)]
    result = comparison.result(names)
    result.left_out, result.offered = left_out, len(tasks)
    result.notes += sampled_note(result.tasks, len(tasks), cap)
    if left_out:
        result.notes.append(f"These baselines did not fit within {cap}: {', '.join(left_out)}.")
    return result


@dataclass
class _Comparison:
    harness: Harness
    entry: Entry
    own: Candidate
    scorecard: Scorecard
    transcripts: Transcripts
    rivals: dict[str, tuple[Candidate, Scorecard]]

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

    def result(self, order: Sequence[str]) -> Evaluation:
        own, team = self.scorecard, self.harness.evaluator.team
        rivals = [self.rivals[name] for name in order if name in self.rivals]
        leads = [stats.paired(own.scores, run.scores) for _, run in rivals]
        stats.correct(leads)
        rows = [Row(**summary(self.own, [own]))]
        rows += [Row(**summary(c, [run]), lead=lead) for (c, run), lead in zip(rivals, leads, strict=True)]
        # A baseline that is the team's own graph under another name says nothing of what tasks can detect.
        sizes = [gap.detectable for gap, (_, run) in zip(leads, rivals, strict=True) if run.differs_from(own)]
        return Evaluation(
            verdict=kept_own(rows) + standing(rows),
            tasks=len(self.harness.tasks),
            detectable=median(sizes) if sizes else stats.detectable_unpaired(own.scores),
            rows=rows,
            notes=cautions(team, rows[:1], rows[1:]),
            transcripts=self.transcripts.chosen(),
            transcript_counts=self.transcripts.counts(),
        )
