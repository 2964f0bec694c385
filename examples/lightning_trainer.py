"""Exact validation metrics in a Lightning Trainer, on one device or several.

python examples/lightning_trainer.py [--accelerator cpu] [--devices 2]
"""

import argparse

import lightning
import torch
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics import MetricCollection

from gpuauc.distributed import EvalSampler
from gpuauc.torchmetrics import AUROC, AveragePrecision


def make_data(n_rows, seed):
    generator = torch.Generator().manual_seed(seed)
    labels = torch.randint(3, (n_rows,), generator=generator)
    features = torch.randn(n_rows, 8, generator=generator) + torch.eye(3, 8)[labels]
    return TensorDataset(features, labels)


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 3)
        options = {"task": "multiclass", "num_classes": 3}
        self.metrics = MetricCollection(
            {"roc_auc": AUROC(**options), "average_precision": AveragePrecision(**options)},
            prefix="val/",
        )

    def train_dataloader(self):
        return DataLoader(make_data(512, seed=0), batch_size=32)

    def val_dataloader(self):
        # Lightning's own sampler would repeat rows to make the ranks' shares equal.
        dataset = make_data(301, seed=1)
        return DataLoader(dataset, batch_size=50, sampler=EvalSampler(dataset))

    def training_step(self, batch):
        features, labels = batch
        return torch.nn.functional.cross_entropy(self.layer(features), labels)

    def validation_step(self, batch):
        features, labels = batch
        self.metrics.update(self.layer(features), labels)

    def on_validation_epoch_end(self):
        self.log_dict(self.metrics.compute(), sync_dist=True)
        self.metrics.reset()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.5)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--accelerator", default="auto")
    parser.add_argument("--devices", type=int, default=1)
    parser.add_argument("--save", help="where to write the trained weights")
    arguments = parser.parse_args()

    lightning.seed_everything(0)
    model = Classifier()
    trainer = lightning.Trainer(
        accelerator=arguments.accelerator,
        devices=arguments.devices,
        max_epochs=2,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
    )
    trainer.fit(model)
    if trainer.is_global_zero:
        print(*(f"{name} {value:.6f}" for name, value in trainer.callback_metrics.items()))
        if arguments.save:
            torch.save(model.layer.state_dict(), arguments.save)


if __name__ == "__main__":
    main()
