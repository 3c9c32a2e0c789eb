"""What a run reports: a Step after each round, and a Result at the end."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from advopt.data.histograms import Comparison
from advopt.errors import InputError, StoreError
from advopt.result.posterior import Calculator, Posterior
from advopt.result.statistics import Statistics
from advopt.result.toys import Toys
from advopt.result.yields import Yields

if TYPE_CHECKING:
    from pandas import DataFrame
    from torch import Tensor

    from advopt.divergence.neural.discriminator import Discriminator

RESULT = "result.json"
FORMAT_VERSION = 4  # each has only added fields, whose defaults serve the earlier ones
ONE_SIGMA = math.erf(0.5**0.5)


@dataclass(frozen=True)
class Step:
    """The state of a run after one round.

    Attributes:
        events: Simulated events spent so far (evaluations, in `minimize`).
        params: The current estimate.
        errors: Its standard deviations, where the method has them.
        widths: The spread of the search distribution, in the parameters' own units.
        metrics: Losses, capacity, regularization strength and the like.
        seconds: Wall time so far, in the simulator and in total. Only a run's history file has it.
    """

    events: int
    params: dict[str, Any]
    errors: dict[str, float] = field(default_factory=dict)
    widths: dict[str, float] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)


Observer = Callable[[Step], None]


@dataclass(frozen=True, eq=False)
class Result:
    """A finished calibration.

    Attributes:
        params: The posterior means by name, and the fixed parameters.
        errors: One standard deviation, with the noise of both samples. For a choice, the square root of
            the probability that another value is right.
        covariance: Shape (d, d), in the order of `params`.
        p_value: Of the test that the data and the fitted simulation have the same distribution.
        events: Simulated events spent, all of them.
        valid: False when the numbers should not be trusted.
        flags: What to know before using the numbers, in plain words.
        history: One Step per round.
        simulation_share: The share of the variance that more simulated or stored events would remove.
        failures: Each failed call of the simulator: its params, events, seed, cause and detail.
        comparison: In a fit to histograms, each table beside the fitted simulation, and their chi-squared.
        ranges: The bounds within which each real parameter was fitted.
        posterior: What `sample`, `mode`, `interval`, `profile` and the other methods answer from.
        channels: In a fit to channels, each one's data beside its processes.
        cheap_events: Those that `Staged` simulators were asked to generate, with the ones they detected.
    """

    params: dict[str, Any]
    errors: dict[str, float]
    covariance: np.ndarray
    p_value: float
    events: int
    valid: bool
    flags: list[str]
    history: list[Step]
    simulation_share: float
    failures: list[dict[str, Any]] = field(default_factory=list)
    comparison: Comparison | None = None
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    posterior: Posterior | None = None
    channels: list[Yields] = field(default_factory=list)
    cheap_events: int = 0

    def sample(self, n: int, seed: int = 0) -> "DataFrame":
        """Draws from the posterior, one per row. A few thousand are kept, so more than that repeat."""
        return self._posterior.sample(n, seed)

    @property
    def mode(self) -> dict[str, Any]:
        """The best fit: the maximum of `log_prob`."""
        return self._posterior.space.decode(self._posterior.mode)

    def interval(
        self, name: str, level: float = ONE_SIGMA, kind: Literal["posterior", "profile"] = "posterior"
    ) -> tuple[float, float]:
        """The posterior's central interval; or with "profile", that of the profile likelihood, as MINOS's."""
        _check_level(level)
        if kind not in ("posterior", "profile"):
            raise InputError(f"the kind of interval is 'posterior' or 'profile', got {kind!r}")
        posterior = self._posterior
        return (posterior.central if kind == "posterior" else posterior.minos)(name, level)

    def profile(self, name: str) -> "DataFrame":
        """Values of a parameter, and −2 Δ log L with the others at their best."""
        return self._posterior.profile(name)

    def log_prob(self, params: Mapping[str, Any]) -> "Tensor":
        """The log likelihood plus the given log priors, up to a constant. It is differentiable."""
        return self._posterior.log_prob(params)

    @property
    def statistic(self) -> Any:
        """The learnt statistic: an `nn.Module` from events, in their own units, to their scores at `params`.

        It is None for histograms, or if nothing was learnt. With several channels, it is a dict by name.
        """
        scores = self._posterior.scores
        if len(scores) == 1:
            return scores[0]
        return {channel.name: score for channel, score in zip(self.channels, scores, strict=True)}

    def upper_limit(
        self,
        name: str,
        level: float = 0.95,
        *,
        null: float | None = None,
        calculator: Calculator = "auto",
        seed: int = 0,
    ) -> float:
        """The observed CLs limit.

        Args:
            null: The value with no signal. By default it is 0, or else the lower end of the range.
            calculator: "auto" takes toys where there are too few events for the asymptotic formulas.
            seed: Of the toys.
        """
        _check_level(level)
        (limit,) = self._posterior.limits(name, level, null, calculator, seed, expected=False)
        if math.isinf(limit):
            raise InputError(
                f"no value of {name!r} in its range is excluded at {100 * level:g}%, so the limit lies above "
                "it. Raise the upper end of the range, and fit again"
            )
        return limit

    def expected_limits(
        self,
        name: str,
        level: float = 0.95,
        *,
        null: float | None = None,
        calculator: Calculator = "auto",
        seed: int = 0,
    ) -> list[float]:
        """The limits expected with no signal, from −2 to 2 sigma. Those above the range are infinite."""
        _check_level(level)
        return self._posterior.limits(name, level, null, calculator, seed, expected=True)

    def significance(
        self, name: str, null: float = 0, *, calculator: Calculator = "auto", seed: int = 0
    ) -> float:
        """Of an excess over the null value, in standard deviations; 0 if there is none.

        It is local: a parameter that means nothing under the null, such as a mass, counts as known.
        """
        return self._posterior.significance(name, null, calculator, seed)

    def toys(self, n: int = 300, seed: int = 0, truth: Mapping[str, Any] | None = None) -> Toys:
        """Check bias and coverage, by fitting toy data. Nothing is simulated.

        Args:
            truth: Values of some parameters. The others are drawn from their priors, or lie at the best fit.
        """
        return self._posterior.toys(n, seed, truth)

    @property
    def pulls(self) -> "DataFrame":
        """For each parameter with a prior, in that prior's standard deviations: how far the best fit lies
        from its mean (`pull`), and the standard deviation after the fit (`constraint`)."""
        return self._posterior.pulls().dropna()

    def impacts(self, name: str) -> "DataFrame":
        """How far the best fit of `name` moves with each other parameter, the largest first.

        That parameter is held at its lower (`down`) or upper (`up`) profile error, and the rest are refitted.
        `pull` and `constraint` are as in `pulls`, or NaN without a prior.
        """
        return self._posterior.impacts(name)

    @property
    def _posterior(self) -> Posterior:
        if self.posterior is None:
            raise StoreError(
                "this result was stored without its posterior. To get one with no new simulation, "
                "calibrate with budget=0 and reuse=[its directory]"
            )
        return self.posterior

    def _value(self, name: str) -> str:
        fixed = self.posterior is not None and name in self.posterior.space.fixed
        return format_value(self.params[name], self.errors[name]) + " (fixed)" * fixed

    def _channels(self) -> list[str]:
        """A line for each, with its observed and expected counts."""
        width, lines = max(len(channel.name) for channel in self.channels), []
        for channel in self.channels:
            parts = " + ".join(f"{name} {_count(count)}" for name, count in channel.expected.items())
            total = _count(sum(channel.expected.values()))
            observed = "tables" if channel.observed is None else f"{_count(channel.observed)} observed"
            expected = f", {total} expected" + f" ({parts})" * (len(channel.expected) > 1)
            counted = set(channel.expected.values()) - {1.0}  # without rates, a process has the share 1
            lines.append(
                f"{channel.name:<{width}}  {observed}{expected * bool(counted)}; p = {channel.p_value:.2g}"
            )
        return lines

    def __repr__(self) -> str:
        width = max(len("parameter"), *map(len, self.params))
        rows = [f"{name:<{width}}  {self._value(name)}" for name in self.params]
        return "\n".join(
            [
                f"{'parameter':<{width}}  value ± error",
                f"{'-' * width}  {'-' * 24}",
                *rows,
                "",
                *([repr(self.comparison), ""] if self.comparison else []),
                *([*self._channels(), ""] if self.channels else []),
                f"fit test  p = {self.p_value:.2g}",
                f"cost      {self.events:,} simulated events"
                + f", and {self.cheap_events:,} cheap ones" * bool(self.cheap_events),
                f"limit     {self.limit}",
                f"verdict   {'valid' if self.valid else 'NOT VALID: do not trust these numbers'}",
                *(f"  - {flag}" for flag in self.flags),
            ]
        )

    def _repr_html_(self) -> str:
        """For notebooks."""
        rows = [(name, self._value(name)) for name in self.params]
        cells = "".join(f"<tr><th>{escape(name)}</th><td>{escape(text)}</td></tr>" for name, text in rows)
        colour, verdict = ("#1a7f37", "Valid.") if self.valid else ("#cf222e", "NOT VALID.")
        style = f"border-left: 4px solid {colour}; padding: 0 1em"
        tables = f"<pre>{escape(repr(self.comparison))}</pre>" if self.comparison else ""
        if self.channels:
            tables += "<pre>" + escape("\n".join(self._channels())) + "</pre>"
        return (
            f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">'
            f"<table><thead><tr><th>parameter</th><th>value ± error</th></tr></thead>{cells}</table>"
            f"{tables}"
            f"<p><b>{verdict}</b> Fit test p = {self.p_value:.2g}; {self.events:,} simulated events.<br>"
            f"The limit is {self.limit}.</p>"
            f"<ul>{''.join(f'<li>{escape(flag)}</li>' for flag in self.flags)}</ul></div>"
        )

    @property
    def limit(self) -> str:
        """Which sample limits the precision, in words."""
        other, more = ("simulated", "the budget") if self.events else ("stored", "the stored events")
        more = "the budget and any stored events" if self.events and self.channels else more
        sample = other if self.simulation_share > 0.5 else "observed"
        gain = 1 - math.sqrt(1 - self.simulation_share / 2)
        amount = f"about {gain:.0%}" if gain >= 0.01 else "under 1%"
        return f"the {sample} sample; twice {more} would shrink the errors by {amount}"

    def save(self, path: str | Path) -> None:
        """Write JSON, and the statistic beside it. A file is replaced only once the new one is whole."""
        if self.posterior and self.posterior.statistics:
            self.posterior.statistics.save(Path(path), self.posterior.best)
        fields = {"format_version": FORMAT_VERSION, **asdict(replace(self, posterior=None))}
        fields["posterior"] = self.posterior and self.posterior.stored()
        draft = Path(f"{path}.partial")
        draft.write_text(
            json.dumps(fields, indent=1, default=lambda array: array.tolist()) + "\n", encoding="utf-8"
        )
        draft.replace(path)

    @classmethod
    def load(cls, path: str | Path, model: "Discriminator | None" = None) -> "Result":
        """From a file that `save` wrote, or from a run's directory.

        Args:
            model: The run's discriminator, if it is of your own class. Only `statistic` needs it.
        """
        path = Path(path) / RESULT if Path(path).is_dir() else Path(path)
        fields = json.loads(path.read_text(encoding="utf-8"))
        if (version := fields.pop("format_version", None)) not in range(1, FORMAT_VERSION + 1):
            raise StoreError(f"{path} has format {version}; this advopt reads up to format {FORMAT_VERSION}")
        fields["covariance"] = np.array(fields["covariance"])
        fields["history"] = [Step(**step) for step in fields["history"]]
        fields["ranges"] = {name: tuple(bounds) for name, bounds in fields.get("ranges", {}).items()}
        if fields.get("comparison"):
            fields["comparison"] = Comparison.restore(fields["comparison"])
        if fields.get("posterior"):
            posterior = Posterior.restore(fields["posterior"])
            fields["posterior"] = replace(posterior, statistics=Statistics.load(path, posterior.best, model))
        fields["channels"] = [Yields.restore(channel) for channel in fields.get("channels", [])]
        return cls(**fields)


def _check_level(level: float) -> None:
    if not (isinstance(level, float | np.floating) and 0 < level < 1):
        raise InputError(f"the level is a probability between 0 and 1, such as 0.95; got {level!r}")


def _count(count: float) -> str:
    return f"{count:,.0f}" if abs(count) >= 100 else f"{count:.3g}"


def format_value(value: Any, error: float | None) -> str:
    """A value, rounded to two significant digits of its error."""
    if not isinstance(value, float):
        return f"{value} ± {error:.2g}" if error else str(value)
    if not error:
        return f"{value:.6g}"
    last = math.floor(math.log10(error)) - 1
    if -7 <= last <= 3:
        return f"{value:z.{max(-last, 0)}f} ± {error:.{max(-last, 0)}f}"
    first = math.floor(math.log10(max(abs(value), error)))
    return f"{value:.{first - last}e} ± {error:.1e}"
