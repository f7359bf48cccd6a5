"""Carries a gate from one table to the next."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from agentgraph.ensemble.moef import MoEF
from agentgraph.errors import InputError
from agentgraph.files import digest, write_text
from agentgraph.tables.stream import Stream
from agentgraph.tasks.rows import reading
from agentgraph.tasks.text import column_key

OPENING = 30  # rows by which a table is recognised
FEWEST = 5  # a shorter table could open like another by chance


class SavedGate(BaseModel):
    format: Literal[1] = 1
    experts: list[str]
    gate: dict[str, Any]
    opening_rows: int
    opening: str


def save_gate(path: Path, stream: Stream, gate: MoEF) -> None:
    rows = min(len(stream.table), OPENING)
    saved = SavedGate(
        experts=stream.experts, gate=gate.state(), opening_rows=rows, opening=_opening(stream, rows)
    )
    write_text(path, saved.model_dump_json())


def load_gate(path: Path) -> tuple[SavedGate, MoEF]:
    with reading(path):
        content = path.read_bytes()
    try:
        saved = SavedGate.model_validate_json(content)
        gate = MoEF.from_state(saved.gate)
    except (ValueError, TypeError, KeyError):
        gate = None
    if gate is None or len(saved.experts) != gate.experts:
        raise InputError(f"{path} is not a gate that this version's `gate --save` wrote. Name another file.")
    return saved, gate


def continued(stream: Stream, saved: SavedGate, gate: MoEF) -> Stream:
    """The stream with its columns in the gate's order. Experts may have left or joined."""
    path = stream.table.path
    if saved.opening_rows >= FEWEST and _opening(stream, saved.opening_rows) == saved.opening:
        raise InputError(
            f"{path} starts with rows whose targets the saved gate has seen. "
            "Give only new rows, or drop --resume."
        )
    columns = {column_key(name): at for at, name in enumerate(stream.experts)}
    order = [columns.pop(column_key(name), -1) for name in saved.experts]
    if max(order) < 0:
        raise InputError(f"{path} has none of the saved gate's experts: {', '.join(saved.experts[:10])}.")
    for _ in columns:
        gate.add_expert()
    order += columns.values()
    absent = np.full(len(stream.rows), None if stream.kind == "label" else np.nan)
    experts = [stream.experts[at] if at >= 0 else saved.experts[seat] for seat, at in enumerate(order)]
    return replace(stream, rows=np.column_stack([stream.rows, absent])[:, order], experts=experts)


def _opening(stream: Stream, rows: int) -> str:
    return digest(json.dumps([cells[:rows] for cells in stream.table.data.values()], default=str).encode())
