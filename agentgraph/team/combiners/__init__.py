"""Nodes that combine answers by learned weights: DFPE, stack, crowd and MoE-F."""
