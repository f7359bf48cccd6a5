"""Loading from the Hugging Face hub, or from a folder in its format."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from agentgraph.errors import InputError


def load_pretrained(loader: Callable[..., Any], name: str, **options: Any) -> Any:
    """Quietly, and with none of the checkpoint's own code."""
    from transformers.utils import logging

    logging.disable_progress_bar()
    if "TRANSFORMERS_VERBOSITY" not in os.environ:
        logging.set_verbosity_error()
    try:
        return loader(name, trust_remote_code=False, **options)
    except (OSError, ValueError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise InputError(
            f"Cannot load {name!r}, which should be a Hugging Face model's name or folder: {reason}"
        ) from error


def fingerprint(name: str) -> str:
    """A hub model is its name. A folder's files can be trained again, so it is their sizes and dates."""
    if not (folder := Path(name)).is_dir():
        return name
    files = [(file.name, file.stat()) for file in sorted(folder.iterdir()) if file.is_file()]
    return str([(file, stat.st_size, int(stat.st_mtime)) for file, stat in files])
