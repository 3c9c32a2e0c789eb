"""Fit the parameters of an expensive stochastic simulator to data.

Names load on first use, so that importing advopt, as every worker does, never imports torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from advopt.analysis.channel import Channel as Channel
    from advopt.analysis.process import Process as Process
    from advopt.calibration import calibrate as calibrate
    from advopt.data.histograms import Histogram as Histogram
    from advopt.data.histograms import Histograms as Histograms
    from advopt.data.mixed import Ragged as Ragged
    from advopt.data.readers.binned.files import HistogramFile as HistogramFile
    from advopt.data.readers.events import EventFile as EventFile
    from advopt.data.samples import Samples as Samples
    from advopt.divergence.adaptive import adaptive_divergence as adaptive_divergence
    from advopt.divergence.boosted import BoostedTrees as BoostedTrees
    from advopt.divergence.family import Family as Family
    from advopt.divergence.grid import GridSearch as GridSearch
    from advopt.divergence.grid import JensenShannon as JensenShannon
    from advopt.divergence.neural.callbacks import CapacitySchedule as CapacitySchedule
    from advopt.divergence.neural.discriminator import CNN as CNN
    from advopt.divergence.neural.discriminator import MLP as MLP
    from advopt.divergence.neural.discriminator import Discriminator as Discriminator
    from advopt.divergence.neural.family import Neural as Neural
    from advopt.divergence.neural.loss import AdaptiveDivergenceLoss as AdaptiveDivergenceLoss
    from advopt.divergence.neural.nested import NestedWidths as NestedWidths
    from advopt.divergence.neural.particle_network import ParticleNetwork as ParticleNetwork
    from advopt.errors import AdvoptError as AdvoptError
    from advopt.methods.avo import AVO as AVO
    from advopt.methods.bayesian import Bayesian as Bayesian
    from advopt.methods.nes import NES as NES
    from advopt.methods.pooled import Pooled as Pooled
    from advopt.minimization import Minimizer as Minimizer
    from advopt.minimization import Minimum as Minimum
    from advopt.minimization import minimize as minimize
    from advopt.report.page import write_report as write_report
    from advopt.report.tables import comparison_figure as comparison_figure
    from advopt.result import Result as Result
    from advopt.result import Step as Step
    from advopt.scanning import scan as scan
    from advopt.search.distributions import SearchDistribution as SearchDistribution
    from advopt.simulation.calling import WithCut as WithCut
    from advopt.simulation.cluster import Dask as Dask
    from advopt.simulation.professor.runs import ProfessorRuns as ProfessorRuns
    from advopt.simulation.professor.weights import professor_weights as professor_weights
    from advopt.simulation.program import Files as Files
    from advopt.simulation.program import Program as Program
    from advopt.simulation.pseudodata import pseudo_data as pseudo_data
    from advopt.simulation.pythia.adapter import Pythia as Pythia
    from advopt.simulation.pythia.aleph import aleph_observables as aleph_observables
    from advopt.simulation.pythia.card import pythia_card as pythia_card
    from advopt.simulation.pythia.card import variation_cards as variation_cards
    from advopt.simulation.pythia.detector import spherical_detector as spherical_detector
    from advopt.simulation.pythia.observables import tune_observables as tune_observables
    from advopt.simulation.pythia.particle_lists import as_lists as as_lists
    from advopt.simulation.pythia.particle_lists import particle_lists as particle_lists
    from advopt.simulation.pythia.particles import Particles as Particles
    from advopt.simulation.reuse import Simulated as Simulated
    from advopt.simulation.rivet.adapter import Rivet as Rivet
    from advopt.simulation.staged import Staged as Staged
    from advopt.simulation.variations import eigen_variations as eigen_variations
    from advopt.sketch.filling import fill as fill
    from advopt.sketch.holes import Comparison as Comparison
    from advopt.sketch.holes import Constant as Constant
    from advopt.sketch.holes import Flag as Flag
    from advopt.sketch.holes import Operator as Operator
    from advopt.sketch.holes import Sketch as Sketch
    from advopt.space import Choice as Choice
    from advopt.space import Integer as Integer
    from advopt.space import Real as Real
    from advopt.space import Space as Space

_HOMES = {
    "Program": "simulation.program",
    "Files": "simulation.program",
    "WithCut": "simulation.calling",
    "Staged": "simulation.staged",
    "Dask": "simulation.cluster",
    "Simulated": "simulation.reuse",
    "ProfessorRuns": "simulation.professor.runs",
    "professor_weights": "simulation.professor.weights",
    "Rivet": "simulation.rivet.adapter",
    "calibrate": "calibration",
    "Process": "analysis.process",
    "Channel": "analysis.channel",
    "Pooled": "methods.pooled",
    "adaptive_divergence": "divergence.adaptive",
    "AdaptiveDivergenceLoss": "divergence.neural.loss",
    "AVO": "methods.avo",
    "scan": "scanning",
    "Bayesian": "methods.bayesian",
    "Family": "divergence.family",
    "BoostedTrees": "divergence.boosted",
    "GridSearch": "divergence.grid",
    "JensenShannon": "divergence.grid",
    "NestedWidths": "divergence.neural.nested",
    "Neural": "divergence.neural.family",
    "Discriminator": "divergence.neural.discriminator",
    "MLP": "divergence.neural.discriminator",
    "CNN": "divergence.neural.discriminator",
    "ParticleNetwork": "divergence.neural.particle_network",
    "CapacitySchedule": "divergence.neural.callbacks",
    "Pythia": "simulation.pythia.adapter",
    "pythia_card": "simulation.pythia.card",
    "write_report": "report.page",
    "EventFile": "data.readers.events",
    "Histogram": "data.histograms",
    "Histograms": "data.histograms",
    "HistogramFile": "data.readers.binned.files",
    "eigen_variations": "simulation.variations",
    "variation_cards": "simulation.pythia.card",
    "comparison_figure": "report.tables",
    "Ragged": "data.mixed",
    "aleph_observables": "simulation.pythia.aleph",
    "Particles": "simulation.pythia.particles",
    "tune_observables": "simulation.pythia.observables",
    "particle_lists": "simulation.pythia.particle_lists",
    "as_lists": "simulation.pythia.particle_lists",
    "spherical_detector": "simulation.pythia.detector",
    "pseudo_data": "simulation.pseudodata",
    "minimize": "minimization",
    "Minimizer": "minimization",
    "Minimum": "minimization",
    "NES": "methods.nes",
    "SearchDistribution": "search.distributions",
    "fill": "sketch.filling",
    "Sketch": "sketch.holes",
    "Comparison": "sketch.holes",
    "Operator": "sketch.holes",
    "Constant": "sketch.holes",
    "Flag": "sketch.holes",
    "AdvoptError": "errors",
    "Choice": "space",
    "Integer": "space",
    "Real": "space",
    "Space": "space",
    "Result": "result",
    "Samples": "data.samples",
    "Step": "result",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'advopt' has no attribute {name!r}")
    return getattr(import_module(f"advopt.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(_HOMES)
