"""Binned measurements as the observed side of a fit. docs/histograms.md explains them."""

from advopt.data.histograms.collection import Histograms
from advopt.data.histograms.comparison import Comparison, TableComparison
from advopt.data.histograms.table import Histogram

__all__ = ["Comparison", "Histogram", "Histograms", "TableComparison"]
