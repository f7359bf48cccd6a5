"""What the planner learned besides the program, and what it left untried."""

import torch

from agentgraph.graph.program import Program
from agentgraph.graph.topology import DECISION
from agentgraph.tasks.kinds import kind_of
from agentgraph.training.findings import Findings, Suspect
from agentgraph.training.planner.behaviour import Behaviour
from agentgraph.training.planner.choice import describe, spread
from agentgraph.training.planner.loop import Planner
from agentgraph.training.planner.observations import NONE, RIGHT, UNSEEN
from agentgraph.training.suspects import ABSTAINED, NOT_ASKED, suspects


def explain(planner: Planner, program: Program) -> Findings:
    posterior, behaviour = planner.posterior, planner.behaviour
    findings = Findings(curve=planner.curve, chosen_tasks=planner.sampler.chosen())
    findings.frontier = planner.frontier(program)
    (findings.chosen,) = describe(posterior, [program])
    if behaviour and posterior.simulator:
        alone = {
            name: (agent.own == RIGHT).float().mean(1) for name, agent in posterior.simulator.agents.items()
        }
        findings.solo_accuracy = {
            name: spread(own.numpy()) for name, own in alone.items() if name != DECISION
        }
        findings.suspects = _suspects(behaviour)
    findings.notes = _untried(planner)
    return findings


def _untried(planner: Planner) -> list[str]:
    notes, motifs = [], planner.behaviour.motifs if planner.behaviour else ()
    if planner.settled:
        calls = planner.problem.budget.spent.calls
        notes.append(f"Training stopped at {calls:,} calls, as what is left untried could add very little.")
    elif motifs and (untried := sum(posterior.untried for posterior in motifs) / len(motifs)) >= 0.05:
        notes.append(
            f"About {untried:.0%} of the small conversations that could help were neither found to nor "
            "ruled out, and larger ones were hardly tried. A larger train.budget would search further."
        )
    if len(planner.seen.records) == len(planner.sampler.pool) and not planner.settled:
        notes.append("Training used every task. More tasks may help more than a larger budget would.")
    if planner.posterior.residuals.exact and planner.posterior.surrogate.error > 0.15:
        notes.append("Real rollouts overruled the simulator, so its estimates are rough.")
    return notes


def _suspects(behaviour: Behaviour) -> list[Suspect]:
    """Judged by answers alone. A fault that moves from seat to seat has no one suspect."""
    seen, roster = behaviour.observations, behaviour.roster
    who = {
        name: min(seated.tolist(), key=lambda number: bool(roster.respondents[number].attack))
        for name, seated in roster.seated.items()
        if name != DECISION
    }
    if not who or not seen.comparable:
        return []
    table = seen.solo_table(behaviour.program)
    for response in seen.responses(behaviour.program):
        if response.failed and not response.links:
            table[response.task, response.who] = UNSEEN
    table = table[:, torch.tensor(list(who.values()))]
    answers = table.masked_fill(table == UNSEEN, NOT_ASKED).masked_fill(table == NONE, ABSTAINED)
    options = [len(kind_of(record.task).options(record.task)) for record in seen.records]
    models = [roster.team.agents[name].model for name in who]
    named = suspects(list(who), answers.numpy(), (table == RIGHT).numpy(), options, models)
    return [Suspect(agent=name, evidence=evidence) for name, evidence in named.items()]
