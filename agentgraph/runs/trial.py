"""The `trial` workflow: a team's graph and the baselines, with some agents made faulty."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import ValidationError

from agentgraph import plugins
from agentgraph.defence.load import load_defence
from agentgraph.defence.settings import NONE, DefenceSettings
from agentgraph.errors import InputError, LimitReached
from agentgraph.evaluation.allowance import Allowance, as_part, fit, sample, sampled_note
from agentgraph.evaluation.estimate import trial_calls
from agentgraph.evaluation.results import Trial
from agentgraph.evaluation.settings import TEAM, Sweep
from agentgraph.evaluation.trial import trial
from agentgraph.events import Callback, ignore
from agentgraph.files import write_text
from agentgraph.llm.caller import Caller
from agentgraph.llm.ledger import Tally
from agentgraph.llm.steps import Runner
from agentgraph.runs.archive import locked
from agentgraph.runs.defence import cautions, further_calls, guards
from agentgraph.runs.evaluate import entry_of, leak_notes
from agentgraph.runs.folder import TRIAL, read_manifest
from agentgraph.runs.setup import Setup
from agentgraph.tasks.task import Task
from agentgraph.team.attack import Attack, load_attack
from agentgraph.team.evaluator import Evaluator
from agentgraph.team.threat import placements

EVERY_ATTACK = "all"
USUAL_FAULTS = 2
TEAM_KEYS = ("team", "decision", "topology", "rounds")


@dataclass(frozen=True)
class TrialPlan:
    """A checked trial that has made no call yet."""

    setup: Setup
    tasks: Sequence[Task]
    attacks: Sequence[Attack]
    sweep: Sweep
    defences: Mapping[str, DefenceSettings] = field(default_factory=dict)  # by the name of their rows

    def _evaluator(self, runner: Runner) -> Evaluator:
        """The threat's fixed seats stay faulty. Its moving ones give way to the sweep's."""
        fixed = self.setup.config.threat.model_copy(update={"count": 0})
        return replace(self.setup.evaluator(runner), placements=placements(fixed, self.setup.team))

    def calls(self) -> Counter[str]:
        """About the most that each model will be called."""
        evaluator = self._evaluator(Caller(self.setup.models, limit=self.setup.limit()))
        calls = trial_calls(evaluator, self.tasks, entry_of(self.setup, self.tasks), self.attacks, self.sweep)
        probes = further_calls(self.setup) if self.defences else Counter()
        return calls + Counter({model: each * len(self.tasks) for model, each in probes.items()})

    async def run(
        self, store: Path | str | None = None, on_event: Callback = ignore
    ) -> tuple[Trial, dict[str, Tally]]:
        """The trial, on as many tasks as the limit pays for, and what it really cost."""
        entry, tasks = entry_of(self.setup, self.tasks), self.tasks
        defences = {name: guards(self.setup, settings) for name, settings in self.defences.items()}
        async with self.setup.calling(store) as caller:
            evaluator = self._evaluator(Allowance(caller))

            async def attempt(size: int) -> Trial:
                places = range(size) if defences else sample(evaluator.team, len(tasks), size)
                chosen, progress = [tasks[place] for place in places], as_part(on_event, size / len(tasks))
                return await trial(
                    evaluator, chosen, entry.on(places), self.attacks, self.sweep, progress, defences
                )

            result = await fit(attempt, evaluator.runner, len(tasks), self.calls().total())
        if result.tasks <= self.sweep.after:
            raise LimitReached(
                f"The limit pays for {result.tasks:,} tasks, so no attack began. Raise it, or lower --after."
            )
        result.notes[:0] = [*leak_notes(self.setup, tasks), *sampled_note(result.tasks, len(tasks), "limit")]
        result.notes += cautions(self.setup, *self.defences.values())
        return result, caller.ledger


def plan_trial(
    setup: Setup,
    tasks: Sequence[Task],
    attacks: Sequence[str | Attack] = (),
    faulty: Sequence[int] = (),
    defences: Sequence[str] = (),
    **sizes: int,
) -> TrialPlan:
    """Attacks and numbers of faults default to the config's threat. `sizes` are more fields of `Sweep`."""
    threat = setup.config.threat
    chosen = [
        name
        for given in attacks or threat.attacks
        for name in (plugins.names("attack") if given == EVERY_ATTACK else [given])
    ]
    free = len(setup.team.agents.keys() - set(threat.seats))
    counts = faulty or range(min(max(USUAL_FAULTS, threat.count), free) + 1)
    try:
        sweep = Sweep(faulty=tuple(counts), **sizes)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"--{problem['loc'][0]}: {problem['msg']}.") from None
    if sweep.after >= len(tasks) > 0:
        raise InputError(f"--after must be less than the number of tasks, which is {len(tasks):,}.")
    return TrialPlan(
        setup, tasks, [load_attack(name) for name in dict.fromkeys(chosen)], sweep, _rivals(setup, defences)
    )


def _rivals(setup: Setup, kinds: Sequence[str]) -> dict[str, DefenceSettings]:
    """The config's own defence and these others. The team with none is always tried."""
    found = {TEAM: setup.defence} if setup.defence else {}
    for settings in (DefenceSettings(kind=kind) for kind in kinds):
        if settings.kind != NONE and settings not in found.values():
            load_defence(settings)
            located = plugins.split_path(settings.kind)
            if (name := f"{TEAM}+{located[1] if located else settings.kind}") in found:
                raise InputError(f"Two defences are named {name.partition('+')[2]}. Rename one.")
            found[name] = settings
    return found


def record(setup: Setup, result: Trial) -> Path | None:
    """Keeps the trial in the run that it tried, and returns that folder. An altered team is another team."""
    run = setup.run
    if run is None or any(key.partition(".")[0] in TEAM_KEYS for key in setup.source.overrides):
        return None
    with locked(run.path):
        if read_manifest(run.path) != run.manifest:  # trained again while the trial ran
            return None
        write_text(run.path / TRIAL, result.model_dump_json())
    return run.path
