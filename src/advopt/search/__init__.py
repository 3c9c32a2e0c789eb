"""Search distributions and ask/tell optimizers. Nothing here knows about events."""
