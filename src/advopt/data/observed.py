"""Observed data in their standard forms, and what a fit needs of them."""

from typing import Any

from advopt.data.histograms import Histogram, Histograms
from advopt.data.samples import Samples
from advopt.errors import InputError

MIN_OBSERVED = 20  # the mean of fewer events is too far from normal for the errors to hold


def read(observed: Any, weights: Any = None, allow_empty: bool = False) -> Samples | Histograms:
    first = observed[0] if isinstance(observed, list | tuple) and observed else observed
    if isinstance(first, Histogram):
        observed = Histograms(observed)
    if isinstance(observed, Histograms):
        if weights is not None:
            raise InputError("`weights` are for observed events; give a table its own `weight` instead")
        return observed
    try:
        events = Samples.of(observed, weights, allow_empty)
        events.refuse_mixed()
    except InputError as error:
        raise InputError(f"the observed data cannot be used: {error}") from None
    return events


def check(observed: Samples | Histograms, has_rates: bool) -> None:
    """Without rates only shapes are fitted, which takes some events, and tables that are not absolute."""
    if isinstance(observed, Histograms):
        if not has_rates and (names := [t.name for t in observed.tables if t.normalization == "absolute"]):
            raise InputError(
                f"the tables {names} are 'absolute', so they need a channel whose processes have a `rate`; "
                "to fit only their shapes, use the normalization 'area'; if the simulator returns "
                "histograms in the same units, leave the normalization out"
            )
        return
    if len(observed) and observed.event_weights.sum() <= 0:
        raise InputError("the observed weights must add up to a positive number")
    if not has_rates and (size := observed.effective_size if observed else 0) < MIN_OBSERVED:
        worth = "" if observed.weights is None else f", whose weights make them worth {size:.1f}"
        raise InputError(
            f"at least {MIN_OBSERVED} observed events are needed, got {len(observed)}{worth}; "
            "only a channel whose processes have a `rate` may hold fewer"
        )
