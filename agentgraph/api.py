"""The commands as Python functions. Each has an async twin whose name starts with `a`.

A `team` is whatever `load` takes, or what it returns. `tasks` is a path, a dataset name, or records,
questions or a DataFrame.
"""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from pathlib import Path

from agentgraph.config.overrides import Overrides
from agentgraph.evaluation.results import Evaluation, Trial
from agentgraph.events import Callback, Event, ignore
from agentgraph.runs import evaluate as evaluating
from agentgraph.runs import predict as predicting
from agentgraph.runs import select as selecting
from agentgraph.runs import train as training
from agentgraph.runs.blocking import blocking
from agentgraph.runs.estimate import CostEstimate
from agentgraph.runs.pilot import refuse_excess
from agentgraph.runs.pool import load_pool
from agentgraph.runs.predict import Prediction
from agentgraph.runs.select import RankedTask
from agentgraph.runs.setup import Setup, Tasks, TeamLike, open_config, open_team
from agentgraph.runs.trial import plan_trial, record
from agentgraph.team.attack import Attack
from agentgraph.team.executor import Transcript

Store = Path | str | None


def load(team: TeamLike, overrides: Overrides = None, *, trust: bool = False) -> Setup:
    """Opens a run folder, a config file or dict, or a bundled experiment. `overrides` are as in `--set`."""
    return open_team(team, overrides, trust)


def estimate(config: TeamLike, *, tasks: Tasks | None = None, test: Tasks | None = None) -> CostEstimate:
    """What `train` would cost with nothing stored. Calls no model."""
    setup = open_config(config)
    return training.estimate_training(setup, load_pool(setup, tasks, test))


async def atrain(
    config: TeamLike,
    out: Path | str,
    *,
    tasks: Tasks | None = None,
    test: Tasks | None = None,
    overrides: Overrides = None,
    on_event: Callback = ignore,
) -> Setup:
    """Learns a graph into the run folder `out`, and returns the trained team. Repeating it resumes."""
    from agentgraph.outputs.report import write_report

    setup, folder = open_config(config, overrides), Path(out).expanduser()
    trained = await training.train(setup, load_pool(setup, tasks, test), folder, on_event)
    write_report(folder)
    return trained


async def aselect(
    config: TeamLike, *, tasks: Tasks | None = None, store: Store = None, on_event: Callback = ignore
) -> list[RankedTask]:
    """The training tasks, most informative first."""
    setup = open_config(config)
    return await selecting.select(setup, load_pool(setup, tasks), store, on_event)


async def aevaluate(
    team: TeamLike, tasks: Tasks, *, store: Store = None, on_event: Callback = ignore
) -> Evaluation:
    """Accuracy, its interval and cost, beside the baselines."""
    setup = open_team(team)
    evaluation, _ = await evaluating.evaluate(setup, setup.read(tasks), store, on_event)
    return evaluation


async def atrial(
    team: TeamLike,
    tasks: Tasks,
    attacks: Sequence[str | Attack] = (),
    faulty: Sequence[int] | int = (),
    *,
    defences: Sequence[str] = (),
    after: int = 0,
    feedback: bool = False,
    placements: int = 20,
    seeds: int = 1,
    store: Store = None,
    on_event: Callback = ignore,
) -> Trial:
    """The team's graph and the baselines, under each attack by each number of faulty agents.

    Each of `defences` adds a row, such as `team+monitor`. Only with `feedback` do online
    learners hear gold answers. The attacks begin `after` so many tasks.
    """
    from agentgraph.outputs.report import write_report

    setup, chosen = open_team(team), [attacks] if isinstance(attacks, str) else attacks
    counts = [faulty] if isinstance(faulty, int) else faulty
    rivals = [defences] if isinstance(defences, str) else defences
    plan = plan_trial(
        setup,
        setup.read(tasks),
        chosen,
        counts,
        rivals,
        placements=placements,
        seeds=seeds,
        after=after,
        feedback=feedback,
    )
    result, _ = await plan.run(store, on_event)
    if folder := record(setup, result):
        write_report(folder)
    return result


async def astream(team: TeamLike, tasks: Tasks, *, store: Store = None) -> AsyncGenerator[Transcript, None]:
    """Each task's whole transcript, in order, as soon as it is ready."""
    setup = open_team(team)
    read = setup.stream(tasks)
    async with (
        setup.calling(store, capped=False) as caller,
        aclosing(predicting.answer(setup, read, caller)) as transcripts,
    ):
        if setup.config.limit:
            again = read if isinstance(read, list) else tasks  # a file is read once more
            cost, total = predicting.estimate_prediction(setup, setup.stream(again))
            await refuse_excess(setup, setup.stream(again), total, cost, caller)
        async for transcript in transcripts:
            yield transcript


async def apredict(
    team: TeamLike, tasks: Tasks, *, store: Store = None, on_event: Callback = ignore
) -> list[Prediction]:
    """An `id` and an `answer` for each task, in order."""
    predictions = []
    async with aclosing(astream(team, tasks, store=store)) as transcripts:
        async for transcript in transcripts:
            predictions.append(Prediction.of(transcript))
            for alarm in (*transcript.alarms, None):
                on_event(Event("predict", len(predictions), unit="tasks", alarm=alarm))
    return predictions


async def aask(
    team: TeamLike,
    question: str,
    choices: Sequence[str] = (),
    *,
    context: str | None = None,
    subject: str | None = None,
    store: Store = None,
) -> Transcript:
    """One question's `answer`, and the `turns` that led to it."""
    setup = open_team(team)
    task = setup.pose(question, choices, context=context, subject=subject)
    return await predicting.answer_one(setup, task, store)


train = blocking(atrain)
select = blocking(aselect)
evaluate = blocking(aevaluate)
trial = blocking(atrial)
predict = blocking(apredict)
ask = blocking(aask)
