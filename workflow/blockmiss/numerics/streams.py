"""Random streams that depend on the seed and on names, never on the order of execution."""

import hashlib

import numpy as np


def derive_seed(seed: int, *names: object) -> int:
    """Return a 63-bit seed for the stream that `names` identify."""
    key = "\0".join(map(str, (seed, *names))).encode()
    return int.from_bytes(hashlib.sha256(key).digest()[:8]) >> 1


def create_rng(seed: int, *names: object) -> np.random.Generator:
    """Return a generator for the stream that `names` identify."""
    return np.random.default_rng(derive_seed(seed, *names))
