"""The commands as Python functions. Each has an async twin whose name starts with `a`.

Bad input raises `InputError`. Work that cannot go on raises `RunError`, and resumes when it is repeated.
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
    """Opens a team, and calls no model.

    Args:
        team: A run folder, a config file or dict, a bundled experiment's name, or a loaded team.
        overrides: Config keys and their values as in `--set`, such as `{"limit.calls": 500}`.
        trust: Approves the Python files and endpoints that someone else's run folder names.

    Returns:
        The team, with its `topology`, `program`, torch `graph`, `space`, `config` and `run`.
    """
    return open_team(team, overrides, trust)


def estimate(config: TeamLike, *, tasks: Tasks | None = None, test: Tasks | None = None) -> CostEstimate:
    """What `train` would cost with nothing stored. Calls no model.

    Args:
        config: A config file or dict, a bundled experiment's name, or a loaded team.
        tasks: Replaces the config's `tasks.train`: a path, a DataFrame or a list. Some may lack answers.
        test: Replaces the config's `tasks.test`.

    Returns:
        Calls, tokens and dollars, by `phases` and in `total`.
    """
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
    """Learns a graph, evaluates it and writes the report. Repeating it resumes.

    Args:
        config: A config file or dict, a bundled experiment's name, or a loaded team.
        out: The run folder: a new one, an empty one, or an earlier run whose calls are to be reused.
        tasks: Replaces the config's `tasks.train`: a path, a DataFrame or a list. Some may lack answers.
        test: Replaces the config's `tasks.test`.
        overrides: Config keys and their values as in `--set`, such as `{"limit.calls": 500}`.
        on_event: Called with each `Event` of progress.

    Returns:
        The trained team. Its `run.results` hold the findings and the evaluation.
    """
    from agentgraph.outputs.report import write_report

    setup, folder = open_config(config, overrides), Path(out).expanduser()
    trained = await training.train(setup, load_pool(setup, tasks, test), folder, on_event)
    write_report(folder)
    return trained


async def aselect(
    config: TeamLike, *, tasks: Tasks | None = None, store: Store = None, on_event: Callback = ignore
) -> list[RankedTask]:
    """Ranks the training tasks by `train.select`, within `train.budget`.

    Args:
        config: A config file or dict, a bundled experiment's name, or a loaded team.
        tasks: Replaces the config's `tasks.train`: a path, a DataFrame or a list. Some may lack answers.
        store: A file that keeps the calls, so that a repeat pays nothing. By default they stay in memory.
        on_event: Called with each `Event` of progress.

    Returns:
        Each task's `id`, `utility`, `why` and `question`, most informative first.
    """
    setup = open_config(config)
    return await selecting.select(setup, load_pool(setup, tasks), store, on_event)


async def aevaluate(
    team: TeamLike, tasks: Tasks, *, store: Store = None, on_event: Callback = ignore
) -> Evaluation:
    """Measures accuracy, its interval and cost, beside the baselines.

    Args:
        team: A run folder, a config file or dict, a bundled experiment's name, or a loaded team.
        tasks: A path, a dataset name, a DataFrame, or a list of records, questions or `Task`s.
        store: A file that keeps the calls, so that a repeat pays nothing. By default they stay in memory.
        on_event: Called with each `Event` of progress.

    Returns:
        A row for the `team` and one for each baseline, as `result["complete"]`, and a `verdict`.
    """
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
    """Tries the team's graph and the baselines under each attack, by each number of faulty agents.

    Args:
        team: A run folder, a config file or dict, a bundled experiment's name, or a loaded team.
        tasks: A path, a dataset name, a DataFrame, or a list of records, questions or `Task`s.
        attacks: Names or paths of attacks.
        faulty: The numbers of faulty agents to try.
        defences: Each adds a row, such as `team+monitor`.
        after: The number of tasks before attacks and scoring begin.
        feedback: Whether online learners hear the gold answers.
        placements: The most ways to seat the faulty agents that are tried.
        seeds: How many times each attack is drawn afresh.
        store: A file that keeps the calls, so that a repeat pays nothing. By default they stay in memory.
        on_event: Called with each `Event` of progress.

    Returns:
        Its `rows` have a `topology`, `attack`, `faulty`, `accuracy`, `low` and `high`.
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
    """Answers tasks, labelled or not, in flat memory.

    Args:
        team: A run folder, a config file or dict, a bundled experiment's name, or a loaded team.
        tasks: A path, a dataset name, a DataFrame, or a list of records, questions or `Task`s.
        store: A file that keeps the calls, so that a repeat pays nothing. By default they stay in memory.

    Yields:
        Each task's whole transcript, in order, as soon as it is ready.
    """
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
    """Answers tasks, labelled or not.

    Args:
        team: A run folder, a config file or dict, a bundled experiment's name, or a loaded team.
        tasks: A path, a dataset name, a DataFrame, or a list of records, questions or `Task`s.
        store: A file that keeps the calls, so that a repeat pays nothing. By default they stay in memory.
        on_event: Called with each `Event` of progress.

    Returns:
        An `id`, `answer` and `failure` for each task, in order. An abstention has the answer None.
    """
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
    """Answers one question.

    Args:
        team: A run folder, a config file or dict, a bundled experiment's name, or a loaded team.
        question: Its text, which may list options as in `(A) 9 (B) 7`.
        choices: The options, if it does not. The answer is then a letter.
        context: A passage that every member reads with the question.
        subject: Its topic, for nodes and graphs that go by subject.
        store: A file that keeps the calls, so that a repeat pays nothing. By default they stay in memory.

    Returns:
        A transcript, with the `answer` and the `turns` that led to it.
    """
    setup = open_team(team)
    task = setup.pose(question, choices, context=context, subject=subject)
    return await predicting.answer_one(setup, task, store)


train = blocking(atrain)
select = blocking(aselect)
evaluate = blocking(aevaluate)
trial = blocking(atrial)
predict = blocking(apredict)
ask = blocking(aask)
