"""Files as Professor keeps them: a scan's folder of runs, and weights files."""
