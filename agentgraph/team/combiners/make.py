"""From settings to a node."""

from agentgraph.team.combiners.crowd import CrowdNode
from agentgraph.team.combiners.moef import MoefNode
from agentgraph.team.combiners.settings import CombinerSettings, CrowdSettings, MoefSettings
from agentgraph.team.combiners.votes import VoteNode
from agentgraph.team.node import Learner


def make_combiner(name: str, settings: CombinerSettings, seed: int = 0) -> Learner:
    """An unfitted node, for the decision or for an inner seat."""
    if isinstance(settings, MoefSettings):
        return MoefNode(name, settings, seed)
    if isinstance(settings, CrowdSettings):
        return CrowdNode(name, settings)
    return VoteNode(name, settings, seed)
