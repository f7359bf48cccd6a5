"""The planner as a trainer: by a behaviour model where one applies, and by real edits where none does."""

from torch import Tensor, nn, tensor

from agentgraph.errors import InputError
from agentgraph.graph.distribution import GraphDistribution
from agentgraph.graph.topology import Topology
from agentgraph.team.vote import Delegate, Plurality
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
    if needs_edits(problem):
        editor = Editor(problem, sampler.pool, problem.incumbent)
        await editor.run()
        topology, findings, settled = editor.base, explain_editor(editor), editor.settled
        tasks = [*editor.fitting, *(editor.tasks[number] for number in editor.scores[topology])]
    else:
        planner = Planner(problem, sampler)
        await planner.run()
        with one_thread():
            topology, findings, settled = planner.leader, explain_planner(planner), planner.settled
        tasks = [record.task for record in planner.evidence.records]
    team = await fit_on(problem.evaluator, topology, tasks)
    if settled:
        calls = problem.budget.spent.calls
        findings.notes.append(f"Training stopped at {calls:,} calls, as more would hardly change the graph.")
    elif len(tasks) == len(problem.tasks):
        findings.notes.append(
            "Training used every task. More tasks may help more than a larger budget would."
        )
    if problem.incumbent and topology == problem.space.trim(problem.incumbent):
        topology = problem.incumbent
        findings.notes.append("Your own graph is kept, since none was shown to be better.")
    if problem.settings.conditioned:
        return Trained(route(planner), topology, team, findings)
    return Trained(GraphDistribution.around(problem.space, topology), topology, team, findings)


def needs_edits(problem: Problem) -> bool:
    """The behaviour model needs agents that mostly answer, comparable answers, and nodes that it knows."""
    team, kinds = problem.evaluator.team, {task.kind for task in problem.tasks}
    quiet = {name for name, agent in team.agents.items() if not agent.answers}
    own = problem.incumbent or Topology(problem.space.required)
    comparable = (
        {"choice", "label"} if problem.evaluator.grader.scorer else {"choice", "label", "number", "text"}
    )
    return (
        2 * len(quiet) >= len(team.agents)
        or any(edge.receiver in quiet for edge in own)
        or not kinds <= comparable
        or any(task.answer is None for task in problem.tasks)
        or not all(
            name in team.readers or isinstance(node, Plurality | Delegate)
            for name, node in team.nodes.items()
        )
    )


def check(problem: Problem) -> None:
    if not needs_edits(problem):
        return
    what = "for pipelines, scored text, probabilities or plug-in nodes, which are trained by edits"
    if problem.settings.conditioned:
        raise InputError(f"train.conditioned is not available {what}. Set it to false.")
    if problem.objective == "worst" and len(problem.evaluator.placements) > 1:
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
