"""Exact ROC AUC from a plain evaluation loop, the same on any number of GPUs.

    torchrun --nproc-per-node 2 examples/torchrun_loop.py

It uses NCCL if there is a GPU for each rank, and otherwise gloo on the CPU.
"""

import os

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, TensorDataset

import gpuauc
import gpuauc.distributed


def make_model_and_data():
    torch.manual_seed(0)
    model, features = torch.nn.Linear(8, 1), torch.randn(1001, 8)
    with torch.no_grad():
        labels = model(features)[:, 0] + torch.randn(1001) > 0.5
    return model, TensorDataset(features, labels)


def main():
    device = torch.device("cpu")
    if torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"]):
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")

    model, dataset = make_model_and_data()
    model.to(device).eval()
    loader = DataLoader(dataset, batch_size=64, sampler=gpuauc.distributed.EvalSampler(dataset))

    accumulator = gpuauc.Accumulator()
    with torch.inference_mode():
        for features, labels in loader:
            logits = model(features.to(device))[:, 0]
            accumulator.update(labels.to(device), logits)  # logits rank as their sigmoids do

    # Every rank makes these calls, and every rank gets the same numbers.
    roc_auc = gpuauc.distributed.roc_auc(accumulator)
    average_precision = gpuauc.distributed.average_precision(accumulator)
    if dist.get_rank() == 0:
        print(f"roc_auc {roc_auc:.6f} average_precision {average_precision:.6f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
