"""Sentence embeddings, cached per user so that each text is embedded once."""

import os
from collections.abc import Sequence
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agentgraph.llm.database import Database
from agentgraph.llm.hub import fingerprint, load_pretrained

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
FORMAT = 1
SCHEMA = ("CREATE TABLE vectors (key BLOB PRIMARY KEY, vector BLOB)",)
CHUNK = 1024  # texts per save, which is the most that an interruption loses


def cache_folder() -> Path:
    shared = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("AGENTGRAPH_CACHE") or shared / "agentgraph")


def embed(texts: Sequence[str], model: str = DEFAULT_MODEL) -> NDArray[np.float32]:
    """A row of unit length per text. The model loads only for texts that the cache lacks."""
    if not len(texts):
        return np.empty((0, 0), np.float32)
    name = fingerprint(model)
    keys = {text: sha256(f"{name}\0{text}".encode(errors="replace")).digest()[:16] for text in texts}
    with Database(cache_folder() / f"embeddings-{FORMAT}.sqlite", "embedding cache", [SCHEMA]) as cache:
        rows = {
            text: cache.one("SELECT vector FROM vectors WHERE key = ?", key) for text, key in keys.items()
        }
        vectors = {text: row[0] for text, row in rows.items() if row}
        missing = sorted((text for text in keys if text not in vectors), key=len)
        for start in range(0, len(missing), CHUNK):
            chunk = missing[start : start + CHUNK]
            encoded = encode(chunk, model)
            vectors.update(zip(chunk, map(np.ndarray.tobytes, encoded.astype("<f4")), strict=True))
            with cache.transaction() as db:
                db.executemany(
                    "INSERT OR IGNORE INTO vectors VALUES (?, ?)", [(keys[t], vectors[t]) for t in chunk]
                )
    return np.frombuffer(bytearray().join(vectors[text] for text in texts), "<f4").reshape(len(texts), -1)


def encode(texts: Sequence[str], model: str = DEFAULT_MODEL) -> NDArray[np.float32]:
    """The same without the cache, for texts that will not come again."""
    clean = [text.encode(errors="replace").decode() for text in texts]
    encoder = _encoder(model, fingerprint(model))
    return np.asarray(encoder.encode(clean, normalize_embeddings=True, show_progress_bar=False))


@lru_cache(maxsize=1)
def _encoder(model: str, fingerprint: str) -> Any:
    from sentence_transformers import SentenceTransformer

    return load_pretrained(SentenceTransformer, model)
