"""Seeds derived from addresses.

A random stream is named by (root seed, stream, indices). Nothing depends on the order in which streams
are used, so worker count, arrival order and resuming cannot change a result.
"""

from zlib import crc32

import numpy as np


def derive(root: int, stream: str, *indices: int) -> int:
    """A 63-bit seed for one address."""
    sequence = np.random.SeedSequence(root, spawn_key=(crc32(stream.encode()), *indices))
    return int(sequence.generate_state(1, np.uint64)[0] >> np.uint64(1))


def generator(root: int, stream: str, *indices: int) -> np.random.Generator:
    """A NumPy generator for one address."""
    return np.random.default_rng(derive(root, stream, *indices))
