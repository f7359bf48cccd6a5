"""T5's forward pass over prompts laid end to end, for scoring on a CPU.

The transformers implementation pads every prompt to the longest and rebuilds a masked bias in each
layer, which together cost as much as the matrix products. This one uses the same weights with neither,
so a prompt's logits also do not depend on the rest of its batch.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

Tokens = Sequence[Sequence[int]]

ROWS = 32  # matrices grow in steps of this many rows, since a kernel is compiled for each shape


def last_states(model: Any, prompts: Tokens, replies: Tokens) -> Tensor:
    """The decoder's state after the last token of each reply: (batch, width)."""
    memory, spans = _stack(model.encoder, prompts, None)
    states, ends = _stack(model.decoder, replies, (memory, spans))
    scale = model.config.d_model**-0.5 if model.config.scale_decoder_outputs else 1
    return states[[span.stop - 1 for span in ends]].float() * scale


def _stack(stack: Any, rows: Tokens, memory: tuple[Tensor, list[slice]] | None) -> tuple[Tensor, list[slice]]:
    tokens: list[int] = []
    spans = []
    for row in rows:
        spans.append(slice(len(tokens), len(tokens) + len(row)))
        tokens += row
    states = stack.embed_tokens(torch.tensor(tokens + [0] * (-len(tokens) % ROWS))).float()
    longest = max(map(len, rows))
    bias = stack.block[0].layer[0].SelfAttention.compute_bias(longest, longest)
    if memory:
        bias = bias + torch.full_like(bias, -torch.inf).triu(1)
    biases = [bias[:, :, : len(row), : len(row)].contiguous() for row in rows]
    for block in stack.block:
        own, *cross, feed = block.layer
        normed = _norm(own.layer_norm, states)
        states += _attend(own.SelfAttention, normed, spans, normed, spans, biases)
        if memory:
            normed = _norm(cross[0].layer_norm, states)
            states += _attend(cross[0].EncDecAttention, normed, spans, *memory, [None] * len(rows))
        dense, normed = feed.DenseReluDense, _norm(feed.layer_norm, states)
        states += dense.wo(functional.gelu(dense.wi_0(normed), approximate="tanh").mul_(dense.wi_1(normed)))
    return _norm(stack.final_layer_norm, states), spans


def _norm(layer: Any, states: Tensor) -> Tensor:
    mean_square = torch.linalg.vector_norm(states, dim=1, keepdim=True).square_() / states.shape[1]
    return (
        (states * (mean_square + layer.variance_epsilon).rsqrt_()).to(layer.weight.dtype).mul_(layer.weight)
    )


def _attend(
    layer: Any,
    states: Tensor,
    spans: list[slice],
    memory: Tensor,
    memory_spans: list[slice],
    biases: Sequence[Tensor | None],
) -> Tensor:
    def heads(matrix: Tensor) -> Tensor:
        return matrix.unflatten(1, (layer.n_heads, -1)).transpose(0, 1)[None]

    queries, keys, values = heads(layer.q(states)), heads(layer.k(memory)), heads(layer.v(memory))
    mixed = states.new_zeros(len(states), layer.inner_dim)
    for span, seen, bias in zip(spans, memory_spans, biases, strict=True):
        heads(mixed)[:, :, span] = functional.scaled_dot_product_attention(
            queries[:, :, span], keys[:, :, seen], values[:, :, seen], bias, scale=1
        )
    output: Tensor = layer.o(mixed)
    return output
