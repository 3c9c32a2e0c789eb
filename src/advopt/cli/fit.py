"""`advopt fit`: the Lightning CLI over one discriminator and two samples."""

from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import LightningDataModule, Trainer
from lightning.pytorch.cli import ArgsType, LightningArgumentParser, LightningCLI
from lightning.pytorch.plugins.environments import LightningEnvironment
from torch import Tensor

from advopt.cli.observed import read_samples
from advopt.cli.spreadsheet import write_table
from advopt.data.readers.events import EventFile
from advopt.divergence.family import halves
from advopt.divergence.neural.callbacks import CapacitySchedule
from advopt.divergence.neural.data import BATCH_SIZE, Batch, Batches, EventData, TwoSamples, labelled
from advopt.divergence.neural.devices import choose_device, requested_device
from advopt.divergence.neural.discriminator import Discriminator
from advopt.errors import InputError

SUBCOMMANDS = ("fit", "validate", "predict")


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
        self.halves = halves(read_samples(observed), read_samples(simulated), seed)
        super().__init__(*self.halves, batch_size)

    def train_dataloader(self) -> Batches:
        self.training = self._for_the_model(0)
        return super().train_dataloader()

    def val_dataloader(self) -> Batches:
        self.validation = self._for_the_model(1)
        return super().val_dataloader()

    def _for_the_model(self, half: int) -> Batch:
        """A checkpoint brings its own scaling and order of columns, which need not be those of the files."""
        model: Discriminator = self.trainer.lightning_module  # type: ignore[union-attr, assignment]
        return labelled(deepcopy(model.scaler).cpu(), *(model.matching(both[half]) for both in self.halves))


class Files(LightningDataModule):
    """Every event of one file or two, in order.

    Args:
        observed: The first file.
        simulated: A second one.
        batch_size: Events per step.
        seed: Unused. With it, the config of a fit serves here too.
    """

    def __init__(
        self,
        observed: EventFile,
        simulated: EventFile | None = None,
        batch_size: int = BATCH_SIZE,
        seed: int = 0,
    ) -> None:
        super().__init__()
        files = {"observed": observed, "simulated": simulated}
        self.samples = {name: read_samples(file) for name, file in files.items() if file}
        self.batch_size = batch_size

    def predict_dataloader(self) -> torch.utils.data.DataLoader[Tensor]:
        model: Discriminator = self.trainer.lightning_module  # type: ignore[union-attr, assignment]
        files = (torch.tensor(model.matching(samples).values) for samples in self.samples.values())
        batches: Any = [batch for events in files for batch in events.split(self.batch_size)]
        return torch.utils.data.DataLoader(batches, batch_size=None)


class FitCLI(LightningCLI):
    @staticmethod
    def subcommands() -> dict[str, set[str]]:
        return {name: LightningCLI.subcommands()[name] | {"return_predictions"} for name in SUBCOMMANDS}

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_lightning_class_args(CapacitySchedule, "schedule")
        parser.set_defaults({"model": {"class_path": "advopt.Discriminator"}})
        if self.datamodule_class is Files:
            parser.add_argument("--output", default="predictions.csv", help="The table of log odds to write.")

    def parse_arguments(self, parser: LightningArgumentParser, args: ArgsType) -> None:
        """Without Lightning's warning that the command line has other arguments."""
        self.config = parser.parse_args(args)  # type: ignore[arg-type]

    def _parse_ckpt_path(self) -> None:
        """Lightning takes the model's class and arguments from the checkpoint here."""
        options = self.config[self.config.subcommand]
        path, options.weights_only = options.ckpt_path, True
        if path is None and self.config.subcommand != "fit":
            raise InputError("this needs a trained model: name its checkpoint with --ckpt_path")
        if path and "://" not in str(path) and path not in ("last", "hpc") and not Path(path).is_file():
            raise InputError(f"there is no checkpoint {path}")
        # One saved from Python names no class, and Lightning would then take the default, not `--model`.
        model = {"class_path": options.model.class_path}
        self._parser(self.config.subcommand).set_defaults({"model": model})
        try:
            super()._parse_ckpt_path()
        except Exception as error:  # each way to be damaged has its own
            raise InputError(
                f"{path} is not a checkpoint, or holds more than weights and settings"
            ) from error

    def _add_configure_optimizers_method_to_model(self, subcommand: str | None) -> None:
        """Lightning makes the optimizer of `--optimizer` here, so the network must be there by now."""
        if isinstance(self.datamodule, EventData):
            self.model.prepare_for(self.datamodule)
        if subcommand == "fit":
            super()._add_configure_optimizers_method_to_model(subcommand)

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        """The accelerator "auto" is the one that suits the network, not a GPU whenever there is one."""
        trainer = self._get(self.config, "trainer")
        if trainer.accelerator == "auto":
            built = self.model.layout
            kwargs["accelerator"] = (
                choose_device(self.model, self.datamodule) if built else requested_device()
            )
        if trainer.devices == trainer.num_nodes == 1 and not trainer.plugins:
            kwargs["plugins"] = [LightningEnvironment()]  # or a batch job's other tasks are taken for ranks
        return super().instantiate_trainer(**kwargs)

    def predict(self, **kwargs: Any) -> None:
        path, samples = Path(self._get(self.config, "output")), self.datamodule.samples
        names = [name for name, events in samples.items() for _ in range(len(events))]
        batches: Any = self.trainer.predict(**kwargs)
        log_odds = [value for batch in batches for value in batch[:, 0].tolist()]
        if len(log_odds) != len(names):
            raise InputError("predict must see every event: use one device, and no limit on its batches")
        try:
            write_table(path, [("sample", "log_odds"), *zip(names, log_odds, strict=True)])
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from None
        print(f"wrote the log odds of {len(names):,} events to {path}")


def main(arguments: Sequence[str]) -> None:
    subcommand, *options = arguments if arguments and arguments[0] in SUBCOMMANDS else ("fit", *arguments)
    cli = FitCLI(
        Discriminator,
        Files if subcommand == "predict" else TwoFiles,
        subclass_mode_model=True,
        seed_everything_default=0,
        trainer_defaults={"devices": 1, "max_epochs": 20, "log_every_n_steps": 10},
        parser_kwargs={
            "prog": "advopt fit",
            "fit": {
                "description": "Trains. For a checkpoint, see `advopt fit validate` and `advopt fit predict`."
            },
        },
        args=[subcommand, *options],
    )
    if cli.trainer.is_global_zero:
        for name, value in cli.trainer.callback_metrics.items():
            print(f"{name:<24}{float(value):.4f}")
