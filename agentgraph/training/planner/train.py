"""The planner as a trainer: by a behaviour model where one applies, and by real edits where none does."""

from torch import Tensor, nn, tensor

from agentgraph.errors import InputError
from agentgraph.graph.distribution import GraphDistribution
from agentgraph.graph.topology import Topology
from agentgraph.training.planner.edits import Editor
from agentgraph.training.planner.explain import explain_editor, explain_planner
from agentgraph.training.planner.learners import fit_on
from agentgraph.training.planner.loop import Planner, one_thread
from agentgraph.training.planner.moves import funnel
from agentgraph.training.planner.sampler import TaskSampler
from agentgraph.training.problem import Problem, Trained

MOST_ROUTES = 8  # graphs that a task may be sent to, besides each agent alone


async def train(problem: Problem) -> Trained:
    check(problem)
    sampler = await TaskSampler.create(problem)
    if is_pipeline(problem):
        editor = Editor(problem, sampler.pool, problem.incumbent)
        await editor.run()
        topology, findings = editor.base, explain_editor(editor)
        tasks = [*editor.fitting, *(editor.tasks[number] for number in editor.scores[topology])]
    else:
        planner = Planner(problem, sampler)
        await planner.run()
        with one_thread():
            topology, findings = planner.leader, explain_planner(planner)
        tasks = [record.task for record in planner.evidence.records]
    team = await fit_on(problem.lab, topology, tasks)
    if problem.incumbent and topology == problem.space.trim(problem.incumbent):
        topology = problem.incumbent
        findings.notes.append("Your own graph is kept, since none was shown to be better.")
    if problem.settings.conditioned:
        return Trained(route(planner), topology, team, findings)
    return Trained(GraphDistribution.around(problem.space, topology), topology, team, findings)


def is_pipeline(problem: Problem) -> bool:
    """The behaviour model needs answers that can be told equal, from agents that mostly give one."""
    team = problem.lab.team
    quiet = {name for name, agent in team.agents.items() if not agent.answers}
    own = problem.incumbent or Topology(problem.space.required)
    return (
        2 * len(quiet) >= len(team.agents)
        or any(edge.receiver in quiet for edge in own)
        or any(task.kind in ("free", "probability") or task.answer is None for task in problem.tasks)
    )


def check(problem: Problem) -> None:
    if not is_pipeline(problem):
        return
    what = "for pipelines, free text or probabilities, which the behaviour model does not describe"
    if problem.settings.conditioned:
        raise InputError(f"train.conditioned is not available {what}. Set it to false.")
    if problem.objective == "worst" and len(problem.lab.placements) > 1:
        raise InputError(f"The planner has no worst-case objective {what}. Set train.method: reinforce.")


def route(planner: Planner) -> nn.Module:
    """Fits a graph per task to the scores that the behaviour model expects on the recorded tasks."""
    from agentgraph.graph.conditioned import ConditionedGraph, task_text

    problem, team, appraiser = planner.problem, planner.team, planner.appraiser
    best = sorted(planner.graphs, key=appraiser.utility, reverse=True)[:MOST_ROUTES]
    cast = planner.evidence.cast
    alone = [
        funnel(team, problem.space, [cast.node(who)])
        for who in planner.able()
        if cast.node(who) in team.names
    ]
    graphs = [graph for graph in dict.fromkeys([planner.leader, *best, *alone]) if len(graph)]
    adjustment: Tensor = tensor(
        [planner.audit.correction(graph) - appraiser.penalty(graph) for graph in graphs]
    )
    roles = [team.agents[name].role.prompt if name in team.agents else name for name in team.names]
    texts = [task_text(record.task) for record in planner.evidence.records]
    network = ConditionedGraph(problem.space, problem.embed(roles))
    return network.fit(problem.embed(texts), graphs, planner.task_scores(graphs) + adjustment, seed=team.seed)
