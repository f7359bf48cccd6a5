"""What to deploy, how it compares with what the user has and with their best agent, and how sure that is."""

import json
import math
import os
import shlex
from dataclasses import dataclass
from functools import cached_property

from agentgraph.config.outline import Outline
from agentgraph.evaluation.money import relative
from agentgraph.evaluation.results import Row
from agentgraph.evaluation.settings import LABELS, TEAM
from agentgraph.graph.program import Program
from agentgraph.graph.topology import Topology
from agentgraph.llm.ledger import Spend
from agentgraph.outputs.report.costs import DOLLARS, Unit, unit_of
from agentgraph.outputs.report.options import options
from agentgraph.runs.folder import Run
from agentgraph.stats import Difference

DEAR = 2  # times the dollars, which a gain within noise does not justify
MOST_TYPED = 12  # edges in a command


@dataclass(frozen=True)
class Comparison:
    """The team against one baseline, on the same tasks."""

    team: Row
    rival: Row
    lead: Difference

    @property
    def label(self) -> str:
        return LABELS[self.rival.topology]

    @property
    def unit(self) -> Unit:
        return unit_of([self.team, self.rival])

    @property
    def ratio(self) -> float:
        own, other = self.unit.of(self.team), self.unit.of(self.rival)
        return own / other if other else math.inf if own else 1

    @property
    def cost(self) -> str:
        """Such as "86% cheaper", or "12% more tokens"."""
        change, _ = relative(self.ratio)
        if self.unit == DOLLARS:
            return change.replace("less", "cheaper").replace("more", "dearer").replace("same", "same cost")
        return f"{change.replace('less', 'fewer').replace('as much', 'the')} {self.unit.field}"

    @property
    def wasteful(self) -> bool:
        return self.standing == "level" and self.unit == DOLLARS and self.ratio >= DEAR

    def __str__(self) -> str:
        if self.standing == "same":
            return f"It is the same as {self.label}."
        lead, unit, sure = self.lead, self.unit, "clear" if self.lead.clear else "within noise"
        return (
            f"Against {self.label}: {100 * lead.value:+.1f} points ({100 * lead.low:+.1f} to "
            f"{100 * lead.high:+.1f}, {sure}), and {self.cost} "
            f"({unit(self.team)} against {unit(self.rival)} {unit.suffix})."
        )

    @property
    def standing(self) -> str:
        same = self.team.edges is not None and self.team.edges == self.rival.edges
        if same and not self.lead.value and (self.team.seats, self.ratio) == (self.rival.seats, 1):
            return "same"
        return "level" if not self.lead.clear else "ahead" if self.lead.value > 0 else "behind"


def payback(spent: Spend, before: Row, after: Row) -> int | None:
    """After how many tasks the cheaper graph has saved what training spent. None if a cost is unknown."""
    if before.usd is None or after.usd is None or before.usd <= after.usd:
        return None
    return math.ceil(spent.usd / (before.usd - after.usd))


class Advice:
    def __init__(self, run: Run) -> None:
        self.run, evaluation = run, run.results.evaluation
        self.rows = {row.topology: row for row in (evaluation.rows if evaluation else ()) if row.n}
        self.tested = "cross-validated" if evaluation and evaluation.folds else "held-out"
        self.spent = sum(run.results.spent.values(), Spend())
        self.options = options(run)
        self.folder = shlex.quote(os.path.relpath(run.path))  # its bare name could be a bundled experiment's
        self.before = Outline(run.config, Program(run.before))
        self.own = "incumbent" if run.config.topology is not None or "incumbent" in self.rows else "complete"
        self.team = self.rows.get(TEAM)
        self.against_own, self.against_best = self._against(self.own), self._against("best-agent")
        self.comparisons = [one for one in (self.against_own, self.against_best) if one]

    def _against(self, name: str) -> Comparison | None:
        rival = self.rows.get(name)
        return Comparison(self.team, rival, rival.lead) if self.team and rival and rival.lead else None

    @cached_property
    def kept(self) -> bool:
        """Whether the same members are called as before, in the same way."""
        program = self.run.program
        changed = program.choices or program.escalation or self.run.conditioned
        return not changed and self.run.outline.topology == self.before.topology

    @property
    def beaten(self) -> Comparison | None:
        """A baseline that is clearly more accurate, or else one that scored as well for far less."""
        behind = [one for one in self.comparisons if one.standing == "behind"]
        matched = [one for one in self.comparisons if one.wasteful and one.lead.value <= 0 and not self.kept]
        return min(behind or matched, key=lambda one: one.lead.value, default=None)

    @property
    def useless(self) -> bool:
        return self.team is not None and self.team.counts.failed == self.team.n

    @property
    def headline(self) -> str:
        if self.useless:
            return "Do not deploy this: a call failed on every task."
        if one := self.beaten:
            alone = one.rival.topology == "best-agent" and one.rival.note in self.run.outline.members
            better = f"{self.name(one.rival)} alone" if alone else one.label
            why = (
                "scored clearly higher than"
                if one.standing == "behind"
                else "costs far less and scored no lower than"
            )
            if self.kept:
                return f"Training kept {LABELS[self.own]}, but prefer {better}: it scored clearly higher."
            return f"Prefer {better}: it {why} the trained team."
        if self.kept and any(self.run.learners.values()):
            return f"Keep {LABELS[self.own]}, with the weights that training fitted."
        if self.kept:
            return f"Keep {LABELS[self.own]}: training found none that beats it."
        if self.run.conditioned:
            return "Deploy the trained team, which picks a graph for each task."
        return f"Deploy {self.run.outline.brief}."

    @property
    def command(self) -> str | None:
        """What serves the program that the headline names, if the run can."""
        serve = f"agentgraph serve {self.folder}"
        if self.beaten:
            return f"{serve} {flags}" if (flags := self._picking(self.beaten.rival)) else None
        return None if self.useless else serve

    def _picking(self, rival: Row) -> str | None:
        """A baseline's setting on the frontier, or else a `topology`, where that makes the same team."""
        config, edges, alone = self.run.config, rival.edges or [], rival.topology == "best-agent"
        program = Program(Topology.of(edges), self.run.program.choices if alone else ())
        if found := next((option.flags for option in self.options if option.point.program == program), None):
            return found
        if (
            program.choices
            or self.run.learners
            or (alone and (config.decision.kind != "vote" or config.edges.require))
        ):
            return None
        if not alone and isinstance(shape := config.topology or "complete", str):
            return f"--set topology={shape}"
        written = shlex.quote(f"topology={json.dumps(edges, ensure_ascii=False)}")
        return f"--set {written}" if 0 < len(edges) <= MOST_TYPED else None

    def name(self, row: Row) -> str:
        """A row's note. The best agent's is its name, to which this adds its model."""
        model = self.run.outline.members.get(row.note, {}).get("model", row.note)
        return row.note if model == row.note else f"{row.note} ({model})"

    @property
    def payback(self) -> int | None:
        own = self.against_own
        return (
            payback(self.spent, own.rival, own.team) if own and self.spent.usd and not self.beaten else None
        )

    @property
    def warnings(self) -> list[str]:
        """What the headline must not hide."""
        if self.team is None:
            return ["No held-out task has tested it, so every figure here is the trainer's own estimate."]
        found = [
            f"It costs {' '.join(relative(one.ratio))} {one.label}, and is not clearly more accurate."
            for one in self.comparisons
            if one.wasteful and one is not self.beaten
        ]
        if failed := self.team.counts.failed:
            found.append(f"{failed:,} of the {self.team.n:,} tasks failed, as a call did. Each scores 0.")
        cap = self.run.config.max_per_task
        if cap.usd and (self.team.usd or 0) > cap.usd:
            found.append(
                f"It cost more than max_per_task.usd, which is {DOLLARS.text(cap.usd)} per 1,000 tasks."
            )
        if cap.seconds and self.team.seconds and self.team.seconds.p95 > cap.seconds:
            found.append(
                f"Its 95th percentile of {self.team.seconds.p95:.2g} s is over max_per_task.seconds."
            )
        return found
