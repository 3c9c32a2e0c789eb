"""Simulators that fill histograms themselves, and files of their output."""

import numpy as np
from scipy.stats import norm

from advopt import Histogram, Histograms

EDGES = np.linspace(-4, 4, 17)
SPACE = {"mu": (-1, 1), "sigma": (0.5, 2)}
TRUTH = {"mu": 0.3, "sigma": 1.1}


def filled(params, n, rng, copies=1, prefix="/TOY/"):
    """A normal law's density, in tables that all hold the same events."""
    shares = np.diff(norm.cdf([-np.inf, *EDGES, np.inf], params["mu"], params["sigma"]))
    counts, scale = rng.multinomial(n, shares)[1:-1], n * np.diff(EDGES)
    return Histograms(
        [Histogram(f"{prefix}d{i + 1:02}", EDGES, counts / scale, counts**0.5 / scale) for i in range(copies)]
    )


def limits(observed, simulated=np.inf):
    """The errors of an unbinned fit, from which these bins lose 1 or 2%."""
    error = TRUTH["sigma"] * (1 / observed + 1 / simulated) ** 0.5
    return {"mu": error, "sigma": error / 2**0.5}


def yoda(tables, events=None):
    """YODA 1's text, as Rivet writes it."""
    lines = []
    for table in tables.tables:
        given, widths = table.given, np.diff(table.given.edges)[:, 0]
        rows = np.column_stack([given.edges, given.values * widths, (given.errors * widths) ** 2])
        lines += [f"BEGIN YODA_HISTO1D_V2 {table.name}", f"Path: {table.name}", "Type: Histo1D", "---"]
        lines += ["\t".join(f"{number:.6e}" for number in (*row, 0, 0, 1)) for row in rows]
        lines += ["END YODA_HISTO1D_V2", ""]
    if events:
        lines += ["BEGIN YODA_COUNTER_V2 /_EVTCOUNT", "Path: /_EVTCOUNT", "Type: Counter", "---"]
        lines += [f"{events:e}\t{events:e}\t{events:e}", "END YODA_COUNTER_V2", ""]
    return "\n".join(lines)
