"""Randomness named by what it is for, so that no draw depends on the order of other draws."""

import random
from hashlib import blake2b


def derive(*parts: str | int | None) -> int:
    """A 63-bit seed that is the same in every process and on every machine."""
    return int.from_bytes(blake2b(ascii(parts).encode(), digest_size=8).digest()) >> 1


def rng(*parts: str | int | None) -> random.Random:
    return random.Random(derive(*parts))
