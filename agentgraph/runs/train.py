"""The `train` workflow: learn a graph, save it, then evaluate it."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from agentgraph.config.schema import Config
from agentgraph.config.training import described
from agentgraph.defence.normal import record_normal
from agentgraph.defence.records import RECORDS
from agentgraph.errors import InputError, LimitReached, RunError
from agentgraph.events import Callback, ignore
from agentgraph.llm.budget import Budget
from agentgraph.llm.caller import Caller
from agentgraph.llm.ledger import Spend, check_enforceable
from agentgraph.llm.providers import origin
from agentgraph.llm.settings import Caps, scaled
from agentgraph.llm.store import Store
from agentgraph.runs import trust
from agentgraph.runs.archive import Archive, check_usable, locked
from agentgraph.runs.budgets import FOLDS_SHARE, cut_notes, evaluation_budget, training_budget
from agentgraph.runs.copies import secret_place
from agentgraph.runs.estimate import CostEstimate, estimate
from agentgraph.runs.evaluate import evaluate_trained, planned_calls
from agentgraph.runs.folder import CONFIG, GRAPH, LEARNERS, NORMAL, STORE, TRAINED_ON, WEIGHTS, Run
from agentgraph.runs.learn import learn
from agentgraph.runs.pool import Pool, pose_problem
from agentgraph.runs.records import Results, task_mark
from agentgraph.runs.setup import Setup, with_graph
from agentgraph.tasks.read import format_of
from agentgraph.team.agent import Agent

if TYPE_CHECKING:
    from agentgraph.training.problem import Trained


def estimate_training(setup: Setup, pool: Pool) -> CostEstimate:
    """`train` covers task selection too, as its budget does."""
    # Making these checks the caps and the threat.
    setup.evaluator(Budget(Caller(setup.models, limit=setup.limit()), setup.config.train.budget))
    cost = estimate(setup, pool.train, {"train": training_budget(setup, bool(pool.evaluated))}, menus=True)
    if pool.evaluated:
        trained = cost.phases["train"]
        budget, cap = evaluation_budget(setup, Spend(trained.calls, trained.tokens, trained.usd or 0))
        check_enforceable(budget, setup.models, "evaluate.budget")
        calls = planned_calls(setup, pool.evaluated, trained=False)
        whole = estimate(setup, pool.train, {"": calls}, menus=True).total
        if pool.folds:  # at worst, no fold's training repeats a call
            whole += trained.scaled(len(pool.folds)).within(scaled(budget, FOLDS_SHARE))
        cost.phases["evaluate"] = whole.within(budget)
        if whole.over(budget):
            cost.notes.append(
                f"To stay within {cap}, the evaluation may sample tasks or leave out baselines."
            )
    return cost


async def train(setup: Setup, pool: Pool, out: Path, on_event: Callback = ignore) -> Setup:
    """Running it again repeats the same seeded steps over the folder's store, which is how it resumes."""
    check_usable(out)
    if place := secret_place(setup.config.resolved()):
        with setup.source.at(*place):
            raise InputError(
                "This spells out a key or password, which the run folder would then hold. Put it in an "
                "environment variable, and name that in api_key_env or read it in your own code."
            )
    settled = format_of(pool.train, setup.config.tasks)
    tasks = setup.config.tasks.model_copy(
        update=settled.model_dump(include={"kind", "labels", "answer_schema"})
    )
    setup = replace(setup, config=setup.config.model_copy(update={"tasks": tasks}))
    with _opened(setup, pool, out) as (archive, store):
        caps = training_budget(setup, bool(pool.evaluated))
        if archive.repeats and _outspent(Run(out), caps):
            return with_graph(setup, Run(out))
        async with Caller(setup.models, store, setup.limit()) as caller:
            budget = Budget(caller, caps, on_event)
            problem = await pose_problem(setup, pool, budget, on_event)
            trained = await learn(setup, problem)
            cut = _checked(setup, budget)
            results = Results(
                edges=list(map(str, trained.topology)),
                before=list(map(str, setup.before)),
                train_tasks=len(pool.train),
                test_tasks=len(pool.test),
                trainer=described("trainer", setup.config.train.method),
                selector=described("selector", setup.config.train.select),
                spent=budget.by_phase,
                findings=trained.findings,
                notes=[*pool.notes, *cut, *archive.notes],
            )
            paid, grader = budget.paid, problem.evaluator.grader
            normal = await record_normal(trained.team, trained.topology, pool.train, paid, grader)
            learned = _learned(setup, pool, trained) | {
                NORMAL: RECORDS.dump_json(normal, exclude_defaults=True)
            }
            if moved := archive.commit(learned, results, store):
                results.notes.append(f"This folder's earlier result is kept in {moved.relative_to(out)}.")
            trust.adopt(Run(out))
            if pool.evaluated:
                with _graph_is_safe(out):
                    await evaluate_trained(setup, Run(out), pool, budget, results, on_event)
            archive.save_results(results)
    if results.evaluation and (team := results.evaluation.team).counts.failed == team.n:
        raise RunError(
            f"A call failed on every held-out task, so the graph in {out} is of no use. "
            f"`agentgraph report {out}` shows the failures."
        )
    return with_graph(setup, Run(out))


def _outspent(run: Run, budget: Caps) -> bool:
    """A lower limit is no reason to replace a finished result with one that knows less."""
    return bool(sum(run.results.spent.values(), Spend()).over(budget))


def _checked(setup: Setup, budget: Budget) -> list[str]:
    """Refuses a graph that no reply bears out. Returns a note if the limit cut the training short."""
    replies, spent = budget.replies, budget.spent
    if replies and all(reply.failure for reply in replies):
        failures = Counter(reply.failure for reply in replies)
        said = next((f" The first said: {reply.error}" for reply in replies if reply.error), "")
        raise RunError(
            f"Every call failed ({', '.join(f'{n:,} {kind}' for kind, n in failures.items())}), so nothing "
            f"was learned. Check the models' max_tokens and context, or try one task with `ask`.{said}"
        )
    calls = max(spent.calls, 1)
    notes = cut_notes(setup, budget.caps, Spend(1, spent.tokens // calls, spent.usd / calls))
    if not replies and budget.caps != setup.config.train.budget and not budget.calls_left:
        raise LimitReached("The limit leaves no room to train. Raise it, as in --set limit.calls=N.")
    return notes


@contextmanager
def _opened(setup: Setup, pool: Pool, out: Path) -> Iterator[tuple[Archive, Store]]:
    with locked(out):
        archive = Archive(out, _lasting(setup), pool.digests())
        try:
            with Store(out / STORE) as store:
                if store.format_found == 1:
                    store.vouch(_earlier_origins(setup, out))
                try:
                    yield archive, store
                finally:
                    with suppress(RunError):  # the store has the ledger too, and the first error matters more
                        archive.save_ledger(store)
        finally:
            archive.discard()


def _earlier_origins(setup: Setup, out: Path) -> list[bytes]:
    """Who gave a format 1 store's replies: the saved config's models, or these if the run never finished."""
    config = Run(out).config if (out / CONFIG).exists() else setup.config
    return [origin(config.models[name], out) for _, name in config.model_uses()]


def _lasting(setup: Setup) -> Config:
    """Without an override of `limit`, which is meant for this command and must not halt a later one."""
    overrides = setup.source.overrides
    kept = {key: value for key, value in overrides.items() if key.partition(".")[0] != "limit"}
    if len(kept) == len(overrides):
        return setup.config
    return setup.config.model_copy(update={"limit": replace(setup.source, overrides=kept).config().limit})


@contextmanager
def _graph_is_safe(out: Path) -> Iterator[None]:
    try:
        yield
    except RunError as error:
        raise type(error)(
            f"{error}\nThe graph is saved in {out}. Only its evaluation is unfinished."
        ) from error


def _learned(setup: Setup, pool: Pool, trained: Trained) -> dict[str, bytes]:
    import networkx as nx
    from safetensors.torch import save

    graph = trained.topology.to_networkx(setup.team.names)
    graph.graph.update(rounds=setup.team.rounds, conditioned=setup.config.train.conditioned)
    graph.graph.update(trained.team.program.data())
    for name, node in trained.team.nodes.items():
        if isinstance(node, Agent):
            graph.nodes[name].update(role=node.role.name, model=node.model)
    weights = {
        name: tensor.detach().cpu().contiguous() for name, tensor in trained.graph.state_dict().items()
    }
    states = {name: learner.state() for name, learner in trained.team.learners.items()}
    return {
        GRAPH: json.dumps(nx.node_link_data(graph, edges="edges"), indent=1).encode(),
        WEIGHTS: save(weights),
        LEARNERS: json.dumps(states).encode(),
        TRAINED_ON: "\n".join(sorted(map(task_mark, pool.train))).encode(),
    }
