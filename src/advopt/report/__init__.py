"""report.html: one self-contained page about a run, made from its directory alone."""

from advopt.report.page import write_report

__all__ = ["write_report"]
