"""A team's accuracy and cost on labelled tasks, beside the baselines."""

from collections.abc import Sequence
from statistics import median

from agentgraph import stats
from agentgraph.evaluation.baselines import field, preparation, wanted
from agentgraph.evaluation.harness import Entry, Harness, all_of
from agentgraph.evaluation.results import Conversation, Evaluation, Row
from agentgraph.evaluation.scorecard import conversation, summary
from agentgraph.evaluation.verdicts import cautions, standing
from agentgraph.events import Callback, ignore
from agentgraph.tasks.task import Task
from agentgraph.team.evaluator import Evaluator, Outcome

TRANSCRIPTS = 60


async def evaluate(
    evaluator: Evaluator, tasks: Sequence[Task], entry: Entry, on_event: Callback = ignore
) -> Evaluation:
    """Every candidate meets the same faulty seats on the same task, so differences are paired."""
    harness = Harness(evaluator, tasks, "evaluate", on_event)
    own = entry.candidate(evaluator.team, len(tasks))
    transcripts: list[Conversation] = []
    stride = -(-len(tasks) // TRANSCRIPTS)

    def keep(index: int, outcome: Outcome) -> None:
        if index % stride == 0:
            transcripts.append(conversation(outcome))

    harness.expect(1 + preparation(harness, entry) + len(wanted(harness, entry)))
    scorecard = await harness.run(own, watch=keep)
    rivals = await field(harness, entry, own, scorecard)
    runs = await all_of(harness.run(rival) for rival in rivals)
    leads = [stats.paired(scorecard.scores, run.scores) for run in runs]
    stats.correct(leads)
    rows = [
        Row(**summary(candidate, [run]), lead=lead)
        for candidate, run, lead in zip([own, *rivals], [scorecard, *runs], [None, *leads], strict=True)
    ]
    # A baseline that is the team's own graph under another name says nothing of what the tasks can detect.
    sizes = [lead.detectable for lead, run in zip(leads, runs, strict=True) if run.differs_from(scorecard)]
    detectable = median(sizes) if sizes else stats.detectable_unpaired(scorecard.scores)
    return Evaluation(
        verdict=standing(rows),
        tasks=len(tasks),
        detectable=detectable,
        rows=rows,
        notes=cautions(evaluator.team, rows[:1], rows[1:]),
        transcripts=transcripts,
    )
