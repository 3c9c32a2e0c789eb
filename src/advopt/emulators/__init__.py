"""From parameters to the mean of a summary, and to how well that mean is known."""
