"""Neural discriminators: the LightningModule, its data, callbacks and the one function that trains it."""
