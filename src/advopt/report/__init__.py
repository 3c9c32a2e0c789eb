"""What shows a run: its progress bar, its TensorBoard logs, and report.html."""
