"""The `trial` workflow: a team's graph and the baselines, with some agents made faulty."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import ValidationError

from agentgraph import plugins
from agentgraph.errors import InputError
from agentgraph.evaluation.allowance import Allowance, as_part, fit, sample, sampled_note
from agentgraph.evaluation.estimate import trial_calls
from agentgraph.evaluation.results import Trial
from agentgraph.evaluation.settings import Sweep
from agentgraph.evaluation.trial import trial
from agentgraph.events import Callback, ignore
from agentgraph.files import write_text
from agentgraph.llm.caller import Caller
from agentgraph.llm.ledger import Tally
from agentgraph.llm.steps import Runner
from agentgraph.runs.archive import locked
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

    def _evaluator(self, runner: Runner) -> Evaluator:
        """The threat's fixed seats stay faulty. Its moving ones give way to the sweep's."""
        fixed = self.setup.config.threat.model_copy(update={"count": 0})
        return replace(self.setup.evaluator(runner), placements=placements(fixed, self.setup.team))

    def calls(self) -> Counter[str]:
        """About the most that each model will be called."""
        evaluator = self._evaluator(Caller(self.setup.models, limit=self.setup.limit()))
        return trial_calls(evaluator, self.tasks, entry_of(self.setup, self.tasks), self.attacks, self.sweep)

    async def run(
        self, store: Path | str | None = None, on_event: Callback = ignore
    ) -> tuple[Trial, dict[str, Tally]]:
        """The trial, on as many tasks as the limit pays for, and what it really cost."""
        entry, tasks = entry_of(self.setup, self.tasks), self.tasks
        async with self.setup.calling(store) as caller:
            evaluator = self._evaluator(Allowance(caller))

            async def attempt(size: int) -> Trial:
                places = sample(evaluator.team, len(tasks), size)
                chosen, progress = [tasks[place] for place in places], as_part(on_event, size / len(tasks))
                return await trial(evaluator, chosen, entry.on(places), self.attacks, self.sweep, progress)

            result = await fit(attempt, evaluator.runner, len(tasks), self.calls().total())
        result.notes[:0] = [*leak_notes(self.setup, tasks), *sampled_note(result.tasks, len(tasks), "limit")]
        return result, caller.ledger


def plan_trial(
    setup: Setup,
    tasks: Sequence[Task],
    attacks: Sequence[str | Attack] = (),
    faulty: Sequence[int] = (),
    **sizes: int,
) -> TrialPlan:
    """Attacks and numbers of faults default to the config's threat. `sizes` are `placements` and `seeds`."""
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
    return TrialPlan(setup, tasks, [load_attack(name) for name in dict.fromkeys(chosen)], sweep)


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
