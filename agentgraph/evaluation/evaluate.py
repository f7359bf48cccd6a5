"""A team's accuracy and cost on labelled tasks, beside the baselines."""

from collections.abc import Sequence
from statistics import median

from agentgraph import stats
from agentgraph.evaluation.baselines import field, preparation, wanted
from agentgraph.evaluation.bench import Bench, Entry, all_of
from agentgraph.evaluation.marks import conversation, summary
from agentgraph.evaluation.results import Conversation, Evaluation, Row
from agentgraph.evaluation.verdicts import cautions, standing
from agentgraph.events import Callback, ignore
from agentgraph.tasks.task import Task
from agentgraph.team.lab import Lab, Outcome

TRANSCRIPTS = 60


async def evaluate(lab: Lab, tasks: Sequence[Task], entry: Entry, on_event: Callback = ignore) -> Evaluation:
    """Every contender meets the same faulty seats on the same task, so differences are paired."""
    bench = Bench(lab, tasks, "evaluate", on_event)
    own = entry.contender(lab.team, len(tasks))
    transcripts: list[Conversation] = []
    stride = -(-len(tasks) // TRANSCRIPTS)

    def keep(index: int, outcome: Outcome) -> None:
        if index % stride == 0:
            transcripts.append(conversation(outcome))

    bench.expect(1 + preparation(bench, entry) + len(wanted(bench, entry)))
    marks = await bench.mark(own, watch=keep)
    rivals = await field(bench, entry, own, marks)
    runs = await all_of(bench.mark(rival) for rival in rivals)
    leads = [stats.paired(marks.scores, run.scores) for run in runs]
    stats.correct(leads)
    rows = [
        Row(**summary(contender, [run]), lead=lead)
        for contender, run, lead in zip([own, *rivals], [marks, *runs], [None, *leads], strict=True)
    ]
    # A baseline that is the team's own graph under another name says nothing of what the tasks can detect.
    sizes = [lead.detectable for lead, run in zip(leads, runs, strict=True) if run.differs_from(marks)]
    detectable = median(sizes) if sizes else stats.detectable_unpaired(marks.scores)
    return Evaluation(
        verdict=standing(rows),
        tasks=len(tasks),
        detectable=detectable,
        rows=rows,
        notes=cautions(lab.team, rows[:1], rows[1:]),
        transcripts=transcripts,
    )
