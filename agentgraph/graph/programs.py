"""The programs that a team may run: its graphs, crossed with the options on its menus."""

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise

from agentgraph.graph.program import OFF, ON, SWITCH, Menu, Program
from agentgraph.graph.space import GraphSpace
from agentgraph.graph.topology import DECISION, Edge, Topology


@dataclass(frozen=True)
class ProgramSpace:
    graphs: GraphSpace
    menus: tuple[Menu, ...] = ()

    def funnel(self, senders: Iterable[str], *path: str) -> Topology:
        """The senders all write to the first node of the path, which leads on to the decision."""
        speakers = [edge.sender for edge in sorted(self.graphs.required) if edge.receiver == DECISION]
        if any(edge.receiver == DECISION for edge in self.graphs.free):
            speakers = []
        stops = list(dict.fromkeys([*path, *speakers[:1], DECISION]))
        feeds = [Edge(sender, stops[0]) for sender in senders if sender != stops[0]]
        return self.graphs.trim(self.graphs.conform([*(Edge(*pair) for pair in pairwise(stops)), *feeds]))

    def dense(self, order: Sequence[str], draw: random.Random, most: int) -> list[Edge]:
        """Every edge along that order, with up to `most` other members put in at random before its last."""
        others, order = [node for node in self.graphs.nodes if node not in order], list(order)
        for node in draw.sample(others, min(most, len(others))):
            order.insert(draw.randrange(len(order)), node)
        return [Edge(*pair) for pair in combinations(order, 2)]

    def moves(self, topology: Topology) -> list[list[Edge]]:
        """Edges to toggle for one edge more or fewer, one node fewer, or an idle node in a sender's place."""
        live = {node for node, _ in topology.live(self.graphs.rounds)} | {DECISION}
        single = [[edge] for edge in self.graphs.free if edge.receiver in live]
        drops = [[edge for edge in topology if edge.sender == node] for node in sorted(topology.nodes)]
        idle = [node for node in self.graphs.nodes if node not in live]
        swaps = [[edge, edge._replace(sender=node)] for edge in topology for node in idle]
        return [*single, *(move for move in drops if len(move) > 1), *swaps]

    def moved(self, topology: Topology, moves: Iterable[Sequence[Edge]]) -> Iterator[Topology]:
        """The graphs of the space among those that these moves lead to."""
        for move in moves:
            graph = topology.toggled(*move)
            if graph.senders(DECISION) and self.graphs.allows(graph):
                yield self.graphs.trim(graph)

    def rechosen(self, program: Program) -> Iterator[Program]:
        """The program with another option on one menu of a member that it calls."""
        for menu in self.menus:
            if menu.member in program.topology.nodes:
                others = (option for option in menu.options if option != program.option(menu))
                yield from (program.choosing(menu, option) for option in others)

    def reduced(self, program: Program) -> dict[str, Program]:
        """The program without each optional edge and with each switch off, by the name of that part."""
        optional = [edge for edge in program.topology if edge not in self.graphs.required]
        parts = {str(e): program.along(self.graphs.trim(program.topology.toggled(e))) for e in optional}
        for menu in self.menus:
            if menu.name.startswith(SWITCH) and program.option(menu) == ON:
                parts[f"{menu.member}.{menu.name}"] = program.choosing(menu, OFF)
        return parts

    def covering(self, program: Program, draw: random.Random) -> list[Program]:
        """As few programs as try every option of every menu, in random combinations."""
        programs = [program] * max((len(menu.options) for menu in self.menus), default=0)
        for menu in self.menus:
            options = draw.sample(menu.options, len(menu.options))
            programs = [old.choosing(menu, options[k % len(options)]) for k, old in enumerate(programs)]
        return programs
