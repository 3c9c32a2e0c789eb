"""A network learns to generate events, in a LightningModule, with the adaptive divergence as its loss.

python examples/train_generator.py
"""

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader

import advopt

STEPS, NOISE = 600, 4


class Generator(lightning.LightningModule):
    def __init__(self, columns=2):
        super().__init__()
        self.network = nn.Sequential(nn.Linear(NOISE, 32), nn.SiLU(), nn.Linear(32, columns))
        self.loss = advopt.AdaptiveDivergenceLoss()

    def forward(self, n):
        return self.network(torch.randn(n, NOISE, device=self.device))

    def training_step(self, real, batch_idx):
        loss = self.loss(real, self(len(real)))  # this also trains the discriminator
        self.log_dict({"divergence": loss, "capacity": self.loss.capacity}, prog_bar=True)
        return loss

    def validation_step(self, real, batch_idx):
        self.log("validation/divergence", self.loss(real, self(len(real))))  # and this does not

    def configure_optimizers(self):
        adam = torch.optim.Adam(self.parameters(), lr=0.01, betas=(0.5, 0.9))
        decay = torch.optim.lr_scheduler.CosineAnnealingLR(adam, STEPS)
        return {"optimizer": adam, "lr_scheduler": {"scheduler": decay, "interval": "step"}}


def observe(n):
    """Means of 5 and -3, widths of 1 and 0.5, and a correlation of 0.8. The generator starts around 0."""
    law = torch.distributions.MultivariateNormal(
        torch.tensor([5.0, -3]), torch.tensor([[1, 0.4], [0.4, 0.25]])
    )
    return law.sample((n,))


def train(seed=0, **options):
    torch.manual_seed(seed)
    model, trainer = Generator(), lightning.Trainer(max_steps=STEPS, devices=1, **options)
    training, validation = observe(25_600), observe(2560)
    trainer.fit(model, DataLoader(training, 256, shuffle=True), DataLoader(validation, 256))
    return model


if __name__ == "__main__":
    events = train()(100_000).detach()
    print(f"means {events.mean(0)}\nwidths {events.std(0)}\ncorrelation {events.T.corrcoef()[0, 1]:.2f}")
