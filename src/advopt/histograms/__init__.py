"""Binned measurements as the observed side of a fit. docs/histograms.md explains them."""

from advopt.histograms.collection import Histograms
from advopt.histograms.comparison import Comparison, TableComparison
from advopt.histograms.table import Histogram

__all__ = ["Comparison", "Histogram", "Histograms", "TableComparison"]
