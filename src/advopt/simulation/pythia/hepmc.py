"""Batches of events in HepMC3's text format (Buckley et al., arXiv:1912.08005).

Formatting numbers one by one, in Python or in HepMC's own writer, takes longer than generating them. So a
batch is laid out as one array of bytes with a row per line, in which 0 stands for no character.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

START = b"HepMC::Version 3.03.01\nHepMC::Asciiv3-START_EVENT_LISTING\nW Weight\n"
END = b"HepMC::Asciiv3-END_EVENT_LISTING\n"
DIGITS = 12  # of a real number: a pion of 3 TeV keeps its mass to 0.1%
SMALLEST = 1e-80  # anything below is written as 0, so that an exponent has two digits
_GROUPS = np.frombuffer("".join(f"{group:04}" for group in range(10_000)).encode(), np.uint32)


@dataclass(frozen=True, eq=False)
class Graphs:
    """Events as HepMC sees them: particles that join vertices. Units are GeV, mm and pb.

    Particles and vertices are listed event by event, and numbered from 1 in each.

    Attributes:
        weights: Shape (events,).
        partons: Shape (events, 7): both partons' codes, their x, the scale, and their x f(x).
        event, id, status: Shape (particles,).
        momenta: Shape (particles, 5): px, py, pz, e and the mass.
        origin, end: Shape (particles,): the numbers of the vertices at its two ends, or 0 for none.
        positions: Shape (vertices, 4): x, y, z and ct. Each vertex is the end of some particle.
    """

    weights: np.ndarray
    partons: np.ndarray
    event: np.ndarray
    id: np.ndarray
    status: np.ndarray
    momenta: np.ndarray
    origin: np.ndarray
    end: np.ndarray
    positions: np.ndarray


def listing(graphs: Graphs, first: int, cross_section: tuple[float, float]) -> bytes:
    """The text of these events, to go between `START` and `END`.

    Args:
        first: The first event's number. Rivet takes events with the same number as one.
        cross_section: Its value and error.
    """
    count = len(graphs.weights)
    sizes = np.bincount(graphs.event, minlength=count)
    numbers = np.arange(len(graphs.event)) - (np.cumsum(sizes) - sizes)[graphs.event] + 1
    fields = [_integers(column) for column in (numbers, -graphs.origin, graphs.id)]
    fields += [*map(_reals, graphs.momenta.T), _integers(graphs.status)]
    particles = _beside(b"P", *(part for field in fields for part in (b" ", field)), b"\n")

    # A vertex's line has a row for each particle that enters it.
    entering = np.flatnonzero(graphs.end)
    entering = entering[np.lexsort((graphs.end[entering], graphs.event[entering]))]
    event, vertex = graphs.event[entering], graphs.end[entering]
    opens = np.diff(event, prepend=-1).astype(bool) | np.diff(vertex, prepend=0).astype(bool)
    closes = np.roll(opens, -1)
    place = _beside(b" @", *(part for column in graphs.positions.T for part in (b" ", _reals(column))))
    vertices = _beside(
        _only(opens, _beside(b"V ", _integers(-vertex[opens]), b" 0 [")),
        _integers(numbers[entering]),
        np.where(closes, ord("]"), ord(",")).astype(np.uint8)[:, None],
        _only(closes, _beside(place * np.any(graphs.positions, axis=1, keepdims=True), b"\n")),
    )

    counts = zip(np.bincount(event[opens], minlength=count).tolist(), sizes.tolist(), strict=True)
    heads = (
        f"E {number} {inner} {outer}\nU GEV MM\nW {weight!r}\n"
        f"A 0 GenCrossSection {cross_section[0]:.9e} {cross_section[1]:.9e} -1 -1\n"
        "A 0 GenPdfInfo {:.0f} {:.0f} {:.9e} {:.9e} {:.9e} {:.9e} {:.9e} 0 0\n".format(*partons).encode()
        for number, ((inner, outer), weight, partons) in enumerate(
            zip(counts, graphs.weights.tolist(), graphs.partons.tolist(), strict=True), first
        )
    )
    parts = zip(heads, _split(particles, graphs.event, count), _split(vertices, event, count), strict=True)
    return b"".join(map(b"".join, parts)).translate(None, b"\0")


def _split(rows: np.ndarray, event: np.ndarray, count: int) -> Iterator[bytes]:
    return (part.tobytes() for part in np.split(rows, np.searchsorted(event, np.arange(1, count))))


def _beside(*columns: np.ndarray | bytes) -> np.ndarray:
    """Text (rows, characters) from columns of text, and from words that all rows share."""
    rows = next(len(column) for column in columns if isinstance(column, np.ndarray))
    return np.hstack(
        [
            np.broadcast_to(np.frombuffer(column, np.uint8), (rows, len(column)))
            if isinstance(column, bytes)
            else column
            for column in columns
        ]
    )


def _only(mask: np.ndarray, text: np.ndarray) -> np.ndarray:
    """The text in the rows of the mask, and nothing in the others."""
    rows = np.zeros((len(mask), text.shape[1]), np.uint8)
    rows[mask] = text
    return rows


def _digits(values: np.ndarray, width: int) -> np.ndarray:
    """Of whole numbers from 0, with leading zeros."""
    groups = [_GROUPS[values // 10**power % 10_000] for power in range(0, width, 4)[::-1]]
    return np.column_stack(groups).view(np.uint8)[:, -width:]


def _signs(values: np.ndarray) -> np.ndarray:
    return ((values < 0) * np.uint8(ord("-")))[:, None]


def _integers(values: np.ndarray) -> np.ndarray:
    sizes = np.abs(values.astype(np.int64))
    width = len(str(sizes.max(initial=0)))
    shown = np.maximum(sizes, 1)[:, None] >= 10 ** np.arange(width)[::-1]
    return _beside(_signs(values), _digits(sizes, width) * shown)


def _reals(values: np.ndarray) -> np.ndarray:
    """As a whole number and an exponent: 0.25 is 250000000000e-12."""
    sizes = np.abs(values)
    zero = sizes < SMALLEST
    exponents = np.floor(np.log10(np.where(zero, 1, sizes))).astype(np.int64) - (DIGITS - 1)
    mantissas = np.minimum(np.rint(sizes / 10.0**exponents), 10**DIGITS - 1).astype(np.int64)
    text = _beside(
        _signs(values), _digits(mantissas, DIGITS), b"e", _signs(exponents), _digits(abs(exponents), 2)
    )
    text[zero] = 0
    text[zero, 0] = ord("0")
    return text
