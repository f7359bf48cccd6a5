"""Writes a team as a LangGraph module. Every value from the config goes in through `repr`."""

import ast
from collections.abc import Iterator
from pprint import pformat
from typing import Any

from agentgraph.errors import InputError
from agentgraph.graph.topology import DECISION
from agentgraph.runs.setup import Setup
from agentgraph.team.executor import Slot, reads
from agentgraph.team.roles import Role

FIRST, ROUTER = "read question", "choose who speaks"
MODULE = '''\
"""A team's communication graph for LangGraph, written by `agentgraph export`.

    async with open_graph() as graph:
        result = await graph.ainvoke({{"question": "..."}})  # also choices, context, subject and id
        print(result["answer"], result["said"])

Pass `open_graph({{"name": chat_model}})` to put a LangChain chat model in the place of one under "models".
"""

from contextlib import asynccontextmanager

from langgraph.graph import END, START, StateGraph

from agentgraph.outputs.langgraph_crew import State, open_crew

TEAM = {team}

LEARNED = {learned}

# What training chose from each menu, and its conditions for calling members.
PROGRAM = {program}


@asynccontextmanager
async def open_graph(chat_models=None):
    async with open_crew(TEAM, LEARNED, chat_models, PROGRAM) as crew:
        graph = StateGraph(State)
        graph.add_node({first!r}, crew.read_question)
        graph.add_edge(START, {first!r})

{wiring}
        graph.add_edge({last!r}, END)
        yield graph.compile().with_config(recursion_limit={steps})
'''


def source(setup: Setup) -> str:
    if name := next(iter(setup.team.online_learners), None):
        raise InputError(
            f"The node {name!r} keeps learning from feedback, for which a LangGraph graph has no route. "
            "Use `agentgraph serve`, or train with a stack or dfpe node, whose weights are fixed."
        )
    turns = reads(setup.topology, setup.team.rounds)
    labels = _labels(list(turns), setup.team.rounds)
    conditional = any(condition.member in setup.topology.nodes for condition in setup.team.conditions)
    wiring = ["# A turn is a node and a round."]
    for slot, sources in turns.items():
        wiring.append(f"graph.add_node({labels[slot]!r}, crew.turn({slot!r}, reads={sources!r}))")
    wiring += ["", *(_routed(labels) if conditional else _direct(turns, labels))]
    return MODULE.format(
        team=_literal(_portable(setup)),
        learned=_literal({name: learner.state() for name, learner in setup.team.learners.items()}),
        wiring="\n".join(f"        {line}".rstrip() for line in wiring),
        program=_literal(setup.program.data()),
        first=FIRST,
        last=DECISION,
        steps=2 * len(turns) + 25,
    )


def _direct(turns: dict[Slot, list[Slot]], labels: dict[Slot, str]) -> Iterator[str]:
    yield "# An edge from a list waits for all of that list."
    for slot, sources in turns.items():
        yield f"graph.add_edge({[labels[read] for read in sources] or FIRST!r}, {labels[slot]!r})"


def _routed(labels: dict[Slot, str]) -> Iterator[str]:
    yield "# Some members are called only in doubt, so a router picks the next turns."
    yield f"turns = {labels!r}"
    yield f"graph.add_node({ROUTER!r}, crew.router(turns), destinations=tuple(turns.values()))"
    for label in (FIRST, *(label for label in labels.values() if label != DECISION)):
        yield f"graph.add_edge({label!r}, {ROUTER!r})"


def _labels(slots: list[Slot], rounds: int) -> dict[Slot, str]:
    for name, _ in slots:
        if name in (FIRST, ROUTER, "__start__", "__end__") or {":", "|"} & set(name):
            raise InputError(
                f"LangGraph reserves the name {name!r}, or a character in it. Rename that member."
            )
    return {
        (name, round_): name if rounds == 1 or name == DECISION else f"{name}, round {round_ + 1}"
        for name, round_ in slots
    }


def _portable(setup: Setup) -> dict[str, Any]:
    """What answering needs of the config, with each role that is only a prompt written out."""
    config = setup.config.resolved()
    kept = ("seed", "rounds", "team", "decision", "models", "limit")
    portable = {key: config[key] for key in kept if key in config}
    portable["tasks"] = setup.format.model_dump(include={"kind", "labels"}, exclude_defaults=True)
    for entry in portable["team"]:
        if "role" in entry:
            written = entry["role"] if isinstance(entry["role"], tuple) else [entry["role"]]
            written = [role for place, role in enumerate(written) if role not in written[:place]]
            roles = list(map(_role, setup.team.agents[entry["name"]].roles, written))
            entry["role"] = roles if len(roles) > 1 else roles[0]
    return portable


def _role(role: Role, reference: Any) -> Any:
    if role.render or role.revise:
        return reference
    return role.model_dump(exclude_defaults=True, exclude={"description"})


def _literal(data: Any) -> str:
    text = pformat(data, width=110, sort_dicts=False)
    try:
        ast.literal_eval(text)
    except (SyntaxError, ValueError):
        raise InputError(
            "The team holds a Python object, which an exported file cannot. "
            "Put it in a file, and name it as my_file.py:name."
        ) from None
    return text
