"""Pictures of results. They are drawn without pyplot, so they need no display and leave no global state."""

from typing import TYPE_CHECKING

from matplotlib.axes import Axes
from matplotlib.figure import Figure

if TYPE_CHECKING:
    from advopt.scanning import Scan


def draw_scan(axes: Axes, scan: "Scan", *, logarithmic: bool = False) -> None:
    """Each family's divergence along the parameter, with its standard error."""
    numeric = all(type(value) in (int, float) for value in scan.values)
    places = scan.values if numeric else range(len(scan.values))
    curves = [
        axes.errorbar(
            places,
            [d.value for d in row],
            [d.stderr for d in row],
            marker=".",
            linestyle="-" if numeric else "",
        )
        for row in scan.divergences.values()
    ]
    # Names are the user's own text: a dollar sign in one starts no formula, and an underscore hides no label.
    for text in axes.legend(curves, list(scan.divergences)).get_texts():
        text.set_parse_math(False)
    axes.set_xlabel(scan.parameter, parse_math=False)
    if not numeric:
        axes.set_xticks(places, [str(value) for value in scan.values], parse_math=False)
    elif logarithmic:
        axes.set_xscale("log")
    axes.set_ylabel("divergence (nats)")
    axes.set_ylim(bottom=0)


def scan_figure(scan: "Scan", *, logarithmic: bool = False) -> Figure:
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    draw_scan(figure.subplots(), scan, logarithmic=logarithmic)
    return figure
