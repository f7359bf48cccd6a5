"""Records from a Hugging Face dataset, named `hf:NAME:SPLIT` or `hf:NAME:CONFIG:SPLIT`."""

import re
from collections.abc import Iterator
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
    for record in dataset:
        for column, names in classes.items():
            number = record[column]  # -1 marks a hidden label
            record[column] = None if number is None or number < 0 else names[number]
        yield record
