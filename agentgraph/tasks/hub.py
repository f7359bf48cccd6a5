"""Records from a Hugging Face dataset, named `hf:NAME:SPLIT` or `hf:NAME:CONFIG:SPLIT`."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from agentgraph.errors import InputError

PREFIX = "hf:"


def dataset_records(source: str) -> Iterator[dict[str, Any]]:
    """NAME is a dataset on the hub or a local folder. Class numbers become their names."""
    name, *rest = re.split(r":(?![^\[]*\])", source.removeprefix(PREFIX))  # not the colon in train[:500]
    if not name or len(rest) not in (1, 2):
        raise InputError(
            f"Write {source!r} as hf:NAME:SPLIT or hf:NAME:CONFIG:SPLIT, as in hf:openai/gsm8k:main:test."
        )
    try:
        import datasets
    except ImportError:
        raise InputError(f"Reading {source} needs the datasets extra: pip install datasets") from None
    try:
        dataset = datasets.load_dataset(name, *rest[:-1], split=rest[-1])
    except Exception as error:  # the library raises many types for a wrong name, split or network
        raise InputError(f"{source} could not be loaded: {error}") from None
    classes = {
        column: feature.names
        for column, feature in dataset.features.items()
        if isinstance(feature, datasets.ClassLabel)
    }
    yield from named_classes(dataset, classes)


def stored_classes(metadata: Mapping[bytes, bytes] | None) -> dict[str, list[str]]:
    """Each column's class names, which the hub keeps in a Parquet file's metadata."""
    features = json.loads((metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features") or {}
    return {
        column: feature["names"]
        for column, feature in features.items()
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel" and feature.get("names")
    }


def named_classes(
    records: Iterable[dict[str, Any]], classes: Mapping[str, list[str]]
) -> Iterator[dict[str, Any]]:
    for record in records:
        for column, names in classes.items():
            if isinstance(number := record.get(column), int) and number < len(names):
                record[column] = None if number < 0 else names[number]  # -1 marks a hidden label
        yield record
