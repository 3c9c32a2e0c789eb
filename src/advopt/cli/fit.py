"""`advopt fit`: the Lightning CLI over one discriminator and two samples."""

import sys
from collections.abc import Sequence
from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.plugins.environments import LightningEnvironment

from advopt.cli.observed import read_samples
from advopt.data.readers.events import EventFile
from advopt.divergence.family import halves
from advopt.divergence.neural.callbacks import CapacitySchedule
from advopt.divergence.neural.data import BATCH_SIZE, TwoSamples
from advopt.divergence.neural.devices import choose_device
from advopt.divergence.neural.discriminator import Discriminator


class TwoFiles(TwoSamples):
    """Half of each file trains, and half validates.

    Args:
        observed: The first sample.
        simulated: The second sample.
        batch_size: Events per step, from both samples together.
        seed: Of the split into halves.
    """

    def __init__(
        self, observed: EventFile, simulated: EventFile, batch_size: int = BATCH_SIZE, seed: int = 0
    ) -> None:
        super().__init__(*halves(read_samples(observed), read_samples(simulated), seed), batch_size)


class FitCLI(LightningCLI):
    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_lightning_class_args(CapacitySchedule, "schedule")
        parser.set_defaults({"model": {"class_path": "advopt.Discriminator"}})

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        """The accelerator "auto" is the one that suits the network, not a GPU whenever there is one."""
        if self.config["fit.trainer.accelerator"] == "auto":
            self.model.prepare_for(self.datamodule)
            kwargs["accelerator"] = choose_device(self.model, self.datamodule)
        trainer = self.config["fit.trainer"]
        if trainer.devices == trainer.num_nodes == 1 and not trainer.plugins:
            kwargs["plugins"] = [LightningEnvironment()]  # or a batch job's other tasks are taken for ranks
        return super().instantiate_trainer(**kwargs)


def main(arguments: Sequence[str]) -> None:
    command = sys.argv
    sys.argv = ["advopt", "fit", *arguments]  # Lightning warns when it is given arguments besides these
    try:
        cli = FitCLI(
            Discriminator,
            TwoFiles,
            subclass_mode_model=True,
            seed_everything_default=0,
            trainer_defaults={"devices": 1, "max_epochs": 20, "log_every_n_steps": 10},
        )
    finally:
        sys.argv = command
    for name, value in cli.trainer.callback_metrics.items():
        print(f"{name:<24}{float(value):.4f}")
