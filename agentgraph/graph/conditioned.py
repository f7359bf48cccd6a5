"""A graph for each task, from a network over role and task embeddings."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Self

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, pad
from torch_geometric.nn import DenseSAGEConv

from agentgraph.errors import InputError
from agentgraph.graph.routing import Routing, route
from agentgraph.graph.space import GraphSpace
from agentgraph.graph.topology import DECISION, Topology
from agentgraph.tasks.task import Task

TRAITS, WIDTH = 8, 24  # of a task, and of a node
STEPS, RATE, BATCH = 250, 0.02, 256
TEMPERATURE = 0.02  # graphs whose expected scores are this close are about as good


def task_text(task: Task) -> str:
    """What is embedded to route a task. Beside its subject, a question's own words would only blur it."""
    return task.subject or task.question


class ConditionedGraph(nn.Module):
    """Gives each task a logit for every free edge, and so the most probable of some candidate graphs.

    A node starts from its role, its seat and the task's traits. Nodes exchange one round of messages along
    the space's edges, and an edge's logit pairs its sender's output with its receiver's input.
    Choosing among candidates means that no task gets a graph that training never assessed.
    """

    roles: Tensor  # [N, E]
    centre: Tensor  # [E]
    projection: Tensor  # [E, TRAITS]
    candidates: Tensor  # [G, D] over `space.free`, the best fixed graph first
    gain: Tensor  # the cross-validated score that routing adds
    _links: Tensor  # [N + 1, N + 1]: whether a receiver may read a sender
    _ends: Tensor  # [3, D]: whether each free edge is temporal, its sender and its receiver

    def __init__(self, space: GraphSpace, role_embeddings: ArrayLike) -> None:
        super().__init__()
        self.space = space
        roles = _matrix(role_embeddings, "role embeddings", rows=len(space.nodes))
        seat = {node: index for index, node in enumerate((*space.nodes, DECISION))}
        self.register_buffer("_links", torch.zeros(len(seat), len(seat)), persistent=False)
        for sender, receiver, _ in space.edges:
            self._links[seat[receiver], seat[sender]] = 1
        ends = [(temporal, seat[sender], seat[receiver]) for sender, receiver, temporal in space.free]
        self.register_buffer("_ends", torch.tensor(ends, dtype=torch.long).reshape(-1, 3).T, persistent=False)

        self.register_buffer("roles", roles.clone())
        self.register_buffer("centre", torch.zeros(roles.shape[1]))
        self.register_buffer("projection", torch.zeros(roles.shape[1], TRAITS))
        self.register_buffer("candidates", self._indicators([space.shape("none")]))
        self.register_buffer("gain", torch.zeros(()))
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            self.role = nn.Linear(roles.shape[1], WIDTH)
            self.task = nn.Linear(TRAITS, WIDTH)
            self.seats = nn.Parameter(torch.randn(len(seat), WIDTH))
            self.talk = DenseSAGEConv(WIDTH, WIDTH)
            self.ports = nn.Linear(WIDTH, 3 * WIDTH)  # output, spatial input, temporal input

    @classmethod
    def from_state(cls, space: GraphSpace, state: Mapping[str, Tensor]) -> Self:
        """The graph whose `state_dict` this is."""
        try:
            graph = cls(space, state["roles"])
            graph.candidates = torch.zeros(len(state["candidates"]), len(space.free), dtype=torch.bool)
            graph.load_state_dict(state)
        except (KeyError, RuntimeError) as error:
            raise InputError(
                "These weights are not a conditioned graph for this team. Train again."
            ) from error
        return graph

    @property
    def choices(self) -> list[Topology]:
        """The graphs that a task may get."""
        free, required = self.space.free, self.space.required
        return [Topology(required.union(compress(free, row))) for row in self.candidates.tolist()]

    @property
    def fixed(self) -> Topology:
        """The best single graph for all tasks."""
        return self.choices[0]

    def forward(self, task_embeddings: Tensor) -> Tensor:
        """Edge logits [T, D], following `space.free`."""
        identity = self.seats + pad(self.role(self.roles), (0, 0, 0, 1))  # the decision has no role
        traits = self.task((task_embeddings - self.centre) @ self.projection)
        nodes = (identity + traits[:, None]).tanh()
        nodes = nodes + self.talk(nodes, self._links.expand(len(nodes), -1, -1)).tanh()
        ports = self.ports(nodes).unflatten(2, (3, WIDTH)).transpose(1, 2)
        pairs: Tensor = ports[:, :1] @ ports[:, 1:].mT / WIDTH**0.5  # [T, temporal, sender, receiver]
        return pairs[:, *self._ends]

    @torch.no_grad()
    def topologies(self, task_embeddings: ArrayLike) -> list[Topology]:
        embeddings = _matrix(task_embeddings, "task embeddings", columns=len(self.centre)).to(self.centre)
        graphs = self.choices
        return [graphs[g] for batch in embeddings.split(BATCH) for g in self._odds(batch).argmax(1).tolist()]

    def fit(
        self, task_embeddings: ArrayLike, candidates: Sequence[Topology], scores: ArrayLike, seed: int = 0
    ) -> Self:
        """Learns from the scores [T, G] of G graphs on T tasks. Every task gets the best fixed graph
        unless cross-validation shows that routing is better."""
        embeddings = _matrix(task_embeddings, "task embeddings", columns=len(self.centre))
        table = _matrix(scores, "scores", len(embeddings), len(candidates))
        if not table.numel() or not all(map(self.space.allows, candidates)):
            raise InputError("Fitting needs at least one task and one graph, and only graphs of the space.")
        used = [int(table.mean(0).argmax())]
        routing = route(embeddings.double(), table.double())
        if routing is not None:
            expected = (routing.level + (embeddings - routing.centre) @ routing.weights).float()
            used = list(dict.fromkeys([*used, *expected.argmax(1).tolist()]))
        self.candidates = self._indicators([candidates[g] for g in used]).to(self.centre.device)
        self.gain.fill_(routing.gain if routing else 0)
        if routing is not None and len(used) > 1:
            self._learn(
                embeddings, routing._replace(weights=routing.weights[:, used]), expected[:, used], seed
            )
        return self

    def _learn(self, embeddings: Tensor, routing: Routing, expected: Tensor, seed: int) -> None:
        """Fits the softmax of the expected scores, which maximises them less a little for lost entropy."""
        weights = (routing.weights - routing.weights.mean(1, keepdim=True)).float()
        effects = (embeddings - routing.centre.float()) @ weights
        self.centre.copy_(routing.centre)
        _, spread, axes = torch.linalg.svd(effects, full_matrices=False)
        self.projection.zero_()[:, : len(axes)] = weights @ axes[:TRAITS].T * len(effects) ** 0.5 / spread[0]
        embeddings, targets = embeddings.to(self.centre), (expected / TEMPERATURE).softmax(1).to(self.centre)
        generator = torch.Generator().manual_seed(seed)
        optimiser = torch.optim.Adam(self.parameters(), RATE)
        with torch.enable_grad():
            for step in range(STEPS):
                optimiser.param_groups[0]["lr"] = RATE * (1 - step / STEPS)
                batch = torch.randperm(len(targets), generator=generator)[:BATCH]
                optimiser.zero_grad()
                cross_entropy(self._odds(embeddings[batch]), targets[batch]).backward()
                optimiser.step()

    def _odds(self, embeddings: Tensor) -> Tensor:
        """Log-odds [T, G] of the candidates, were each edge drawn by its logit."""
        return self.forward(embeddings) @ self.candidates.T.to(embeddings)

    def _indicators(self, graphs: Sequence[Topology]) -> Tensor:
        return torch.tensor([[edge in graph.edges for edge in self.space.free] for graph in graphs]).bool()


def _matrix(values: ArrayLike, what: str, rows: int | None = None, columns: int | None = None) -> Tensor:
    matrix = torch.as_tensor(values, dtype=torch.float32, device="cpu")
    if not matrix.numel() and columns:
        matrix = matrix.reshape(0, columns)
    wanted = [rows or "any", columns or "any"]
    fits = matrix.ndim == 2 and all(w in ("any", size) for w, size in zip(wanted, matrix.shape, strict=True))
    if not fits or not matrix.isfinite().all():
        raise InputError(f"The {what} must be finite and of shape {wanted}. Theirs is {list(matrix.shape)}.")
    return matrix
