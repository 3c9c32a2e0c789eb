"""Seeds derived from addresses.

A random stream is named by (root seed, stream, indices). Nothing depends on the order in which streams
are used, so worker count, arrival order and resuming cannot change a result.
"""

from zlib import crc32

import numpy as np

from advopt.errors import InputError


def checked(seed: int) -> int:
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"the seed must be a whole number of at least 0, got {seed!r}")
    return int(seed)


def derive(root: int, stream: str, *indices: int) -> int:
    """A 63-bit seed for one address."""
    sequence = np.random.SeedSequence(root, spawn_key=(crc32(stream.encode()), *indices))
    return int(sequence.generate_state(1, np.uint64)[0] >> np.uint64(1))


def generator(root: int, stream: str, *indices: int) -> np.random.Generator:
    """A NumPy generator for one address."""
    return np.random.default_rng(derive(root, stream, *indices))
