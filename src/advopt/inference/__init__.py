"""From simulated and observed events to estimates, errors and a verdict."""
