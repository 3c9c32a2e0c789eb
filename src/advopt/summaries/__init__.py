"""From simulated events to a few additive sums that respond to the parameters."""
