"""What the planner learned besides the graph: the frontier, what each part is worth, and whom it suspects."""

from collections.abc import Callable, Iterable
from statistics import fmean

from torch import Tensor, tensor

from agentgraph.graph.topology import Topology
from agentgraph.stats import Estimate, interval
from agentgraph.tasks.kinds import kind_of
from agentgraph.training.findings import ChosenTask, Findings, FrontierPoint, Suspect
from agentgraph.training.planner.edits import Editor
from agentgraph.training.planner.evidence import NONE, RIGHT, UNSEEN, Evidence
from agentgraph.training.planner.loop import FINAL, Planner
from agentgraph.training.planner.moves import funnel
from agentgraph.training.problem import Problem
from agentgraph.training.suspects import ABSTAINED, NOT_ASKED, suspects

Z = 1.96
AS_GOOD = 0.01
TOO_LITTLE = "There were too few calls or tasks to learn from. Raise train.budget, or add tasks."


def explain_planner(planner: Planner) -> Findings:
    """From a fresh simulation, so that the leader's luck in being chosen is not reported as merit."""
    if not planner.informed:
        return Findings(curve=planner.curve, notes=[TOO_LITTLE])
    problem, leader, appraiser = planner.problem, planner.leader, planner.imagine(FINAL)
    alone = appraiser.solo_accuracy()
    solo = {name: _spread(draws, 0) for name, draws in alone.items()}

    def lead(over: Topology) -> Estimate:
        return _spread(appraiser.accuracy(leader) - appraiser.accuracy(over))

    findings = _worth(problem, leader, lead)
    for name in solo.keys() - leader.nodes:  # what adding it would bring
        joined = problem.space.conform([*leader, *funnel(planner.team, problem.space, [name])])
        findings.agent_worth[name] = _spread(appraiser.accuracy(joined) - appraiser.accuracy(leader))
    findings.agent_worth = dict(sorted(findings.agent_worth.items()))
    graphs = [leader, *planner.graphs, *(funnel(planner.team, problem.space, [name]) for name in solo)]
    findings.frontier = _frontier(
        (g, _spread(appraiser.accuracy(g), 0), appraiser.tokens(g)) for g in graphs if len(g)
    )
    findings.solo_accuracy = solo
    findings.curve, findings.chosen_tasks = planner.curve, planner.sampler.chosen()
    findings.suspects = _suspects(planner.evidence)
    if solo and len(leader.nodes) > 1:
        best = max(solo, key=lambda name: solo[name].value)
        gap = _spread(appraiser.accuracy(leader) - alone[best])
        if gap.value < AS_GOOD or gap.low < 0:
            verdict = "is about as good" if gap.value < AS_GOOD else "may be as good"
            findings.notes.append(
                f"{best} alone {verdict}: by the behaviour model the team gains {_points(gap)}."
            )
    if planner.audit.doubt > 0.5:
        findings.notes.append("Real rollouts overruled the behaviour model, so its estimates are rough.")
    return findings


def explain_editor(editor: Editor) -> Findings:
    """Only what was tried against the final graph is reported."""
    problem, base = editor.problem, editor.base
    if not (scores := editor.scores[base]):
        return Findings(notes=[TOO_LITTLE])
    found = editor.contrasts([graph for graph in list(editor.scores) if graph != base])
    found = {graph: contrast for graph, contrast in found.items() if contrast.good.tried}
    own = interval(list(scores.values()))

    def lead(over: Topology) -> Estimate | None:
        return _around(-found[over].mean, found[over].error) if over in found else None

    findings = _worth(problem, base, lead)
    error = (own.high - own.low) / (2 * Z)
    levels = {g: _around(own.value + c.mean, (c.error**2 + error**2) ** 0.5, 0) for g, c in found.items()}
    findings.frontier = _frontier(
        (g, level, fmean(editor.tokens[g])) for g, level in {base: own, **levels}.items()
    )
    used = sorted({task for tried in editor.scores.values() for task in tried})
    findings.chosen_tasks = [
        ChosenTask(id=task.id, question=task.question, why="next in order")
        for task in map(editor.tasks.__getitem__, used)
    ]
    findings.curve = editor.curve
    return findings


def _worth(problem: Problem, graph: Topology, lead: Callable[[Topology], Estimate | None]) -> Findings:
    trim, findings = problem.space.trim, Findings()
    optional = Topology(graph.edges - problem.space.required)
    removable = sorted(graph.nodes - Topology(problem.space.required).nodes)
    findings.agent_worth = {name: worth for name in removable if (worth := lead(trim(graph.without(name))))}
    findings.edge_worth = {
        str(edge): worth for edge in optional if (worth := lead(trim(graph.toggled(edge))))
    }
    if len(graph.nodes) == 1 and len(problem.space.nodes) > 1 and len(graph) == 1:
        findings.notes.append(f"{min(graph.nodes)} alone is as good as any team found, and costs less.")
    return findings


def _frontier(points: Iterable[tuple[Topology, Estimate, float]]) -> list[FrontierPoint]:
    frontier: list[FrontierPoint] = []
    for graph, accuracy, tokens in sorted(points, key=lambda point: (point[2], -point[1].value)):
        if not frontier or accuracy.value > frontier[-1].accuracy.value:
            frontier.append(FrontierPoint(edges=list(map(str, graph)), accuracy=accuracy, tokens=tokens))
    return frontier


def _suspects(evidence: Evidence) -> list[Suspect]:
    """Judged by answers alone. A fault that moves from seat to seat has no one suspect."""
    cast = evidence.cast
    seats = {name: cast.seated[name].unique().tolist() for name, a in cast.team.agents.items() if a.answers}
    who = {
        name: min(personas, key=lambda p: bool(cast.personas[p].attack)) for name, personas in seats.items()
    }
    if not who:
        return []
    table = evidence.solo_table()[:, list(who.values())]
    table[tensor([[p in record.failed for p in who.values()] for record in evidence.records])] = UNSEEN
    answers = table.masked_fill(table == UNSEEN, NOT_ASKED).masked_fill(table == NONE, ABSTAINED)
    options = [len(kind_of(record.task).options(record.task)) for record in evidence.records]
    models = [cast.team.agents[name].model for name in who]
    named = suspects(list(who), answers.numpy(), (table == RIGHT).numpy(), options, models)
    return [Suspect(agent=name, evidence=evidence) for name, evidence in named.items()]


def _spread(draws: Tensor, floor: float = -1) -> Estimate:
    return _around(float(draws.mean()), float(draws.std()), floor)


def _around(value: float, error: float, floor: float = -1) -> Estimate:
    value, low, high = (min(max(x, floor), 1) for x in (value, value - Z * error, value + Z * error))
    return Estimate(value=value, low=low, high=high)


def _points(gap: Estimate) -> str:
    return f"{100 * gap.value:.1f} points ({100 * gap.low:.1f} to {100 * gap.high:.1f})"
