"""Seeded input, made with PyTorch on the device where it will be used."""

import tempfile
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from bench.machine import Machine


@dataclass
class Problem:
    """Clean input for the reference and the peers, and the form in which the product gets it."""

    machine: Machine
    labels: torch.Tensor  # bool, or int64 classes beside a matrix of scores
    scores: torch.Tensor
    weights: torch.Tensor | None = None
    groups: torch.Tensor | None = None
    group_names: Any = None  # the groups as a Polars column of strings, in the same order
    rival: torch.Tensor | None = None  # a second model's scores
    batch_size: int = 10_000
    on_host: bool = False  # everyone starts from host memory and pays for the copy
    as_tensors: bool = False  # the product gets PyTorch tensors on the host too
    file_format: str = "parquet"
    as_lists: bool = False  # the file holds a matrix as one column of lists
    given: dict = field(default_factory=dict)  # arguments that the product gets in another form

    @property
    def resamples(self):
        return self.machine.scaled(1000)

    def native(self, tensor):
        """A tensor as this device's users hold it: NumPy on the host, if it has the dtype."""
        if self.as_tensors or not isinstance(tensor, torch.Tensor):
            return tensor
        tensor = tensor.cpu() if self.on_host else tensor
        return tensor if tensor.is_cuda or tensor.dtype == torch.bfloat16 else tensor.numpy()

    def arguments(self):
        """The product's keyword arguments."""
        arguments = {"y_true": self.labels, "y_score": self.scores, "device": self.machine.device}
        if self.weights is not None:
            arguments["sample_weight"] = self.weights
        if self.groups is not None:
            arguments["groups"] = self.groups
        return {name: self.native(value) for name, value in (arguments | self.given).items()}

    def batches(self, *columns):
        starts = range(0, len(self.labels), self.batch_size)
        return [[column[at : at + self.batch_size] for column in columns] for at in starts]

    @property
    def score_columns(self):
        if self.scores.ndim == 1 or self.as_lists:
            return ["score"]
        return [f"p{column}" for column in range(self.scores.shape[1])]

    @cached_property
    def file(self):
        """The rows as a prediction file, which lasts as long as this problem."""
        import pyarrow as pa
        from pyarrow import csv, parquet

        self._folder = tempfile.TemporaryDirectory()
        path = str(Path(self._folder.name, f"predictions.{self.file_format}"))
        scores = self.scores.numpy()
        labels = self.labels.byte() if scores.ndim == 1 else self.labels
        if self.as_lists:
            offsets = pa.array(range(0, scores.size + 1, scores.shape[1]), pa.int32())
            columns = [pa.ListArray.from_arrays(offsets, scores.ravel())]
        else:
            columns = [scores] if scores.ndim == 1 else list(scores.T)
        table = pa.table([labels.numpy(), *columns], ["label", *self.score_columns])
        (csv.write_csv if self.file_format == "csv" else parquet.write_table)(table, path)
        return path


def _uniform(machine, *shape, dtype=torch.float32):
    return torch.rand(shape, dtype=dtype, device=machine.tensor_device)


def _normal(machine, *shape, dtype=torch.float32):
    return torch.randn(shape, dtype=dtype, device=machine.tensor_device)


def binary(
    machine,
    *shape,
    positive=0.3,
    dtype=torch.float32,
    link=torch.sigmoid,
    weights=None,
    group_size=None,
    paired=False,
    **fields,
):
    """A model with an AUC near 0.76. With two dimensions it is multilabel."""
    labels = _uniform(machine, *shape) < positive
    labels[0], labels[1] = True, False
    logits = _normal(machine, *shape, dtype=torch.promote_types(dtype, torch.float32)).add_(labels)
    problem = Problem(machine, labels, link(logits).to(dtype), **fields)
    if weights is not None:
        problem.weights = _uniform(machine, *shape, dtype=weights) + 0.5
    if group_size is not None:
        count = max(2, len(labels) // group_size)
        problem.groups = torch.randint(count, shape, device=labels.device)
    if paired:
        problem.rival = link(logits + 0.3 * _normal(machine, *shape)).to(dtype)
    return problem


def multiclass(machine, rows, classes, dtype=torch.float32, skewed=False, logits=False, **fields):
    """Softmax outputs. Classes are equally common, or follow Zipf's law with none absent."""
    index = torch.arange(rows, device=machine.tensor_device)
    labels = index % classes
    if skewed:
        labels[classes:] = (classes ** _uniform(machine, rows - classes)).long() - 1
    labels = labels[torch.randperm(rows, device=labels.device)]
    raw = _normal(machine, rows, classes)
    raw[index, labels] += 2
    given = {"y_score": raw, "softmax": True} if logits else {}
    return Problem(machine, labels, raw.softmax(dim=1).to(dtype), given=given, **fields)


def with_class_axis(machine, rows, axis, classes=10):
    """As many scores as ``rows``, shaped [batch, tokens, classes] or [batch, classes, pixels]."""
    problem = multiclass(machine, max(rows // classes // 4, classes + 1) * 4, classes)
    scores = problem.scores.reshape(4, -1, classes).movedim(2, axis).contiguous()
    problem.given |= {"y_true": problem.labels.reshape(4, -1), "y_score": scores}
    return problem


def padded(machine, rows, keyword):
    """Rows of which a fifth are padding, named by ``mask`` or ``ignore_index``."""
    whole = binary(machine, rows)
    keep = _uniform(machine, rows) < 0.8
    given = {
        "mask": {"y_true": whole.labels, "mask": keep},
        "ignore_index": {"y_true": whole.labels.long().where(keep, -100), "ignore_index": -100},
    }[keyword] | {"y_score": whole.scores}
    return Problem(machine, whole.labels[keep], whole.scores[keep], given=given)


def in_order(machine, rows, descending):
    problem = binary(machine, rows)
    scores, order = problem.scores.sort(descending=descending)
    return Problem(machine, problem.labels[order], scores)


def string_groups(machine, rows, count, library):
    """Groups with names, which the product gets as a column of ``library``."""
    import polars as pl

    problem = binary(machine, rows, group_size=rows // machine.scaled(count, least=10))
    problem.group_names = names = "user_" + pl.Series(problem.groups.numpy()).cast(str).str.zfill(6)
    problem.given["groups"] = names if library == "Polars" else names.to_pandas()
    return problem


def days(machine, rows):
    """Groups of about 100 rows, whose keys are dates."""
    problem = binary(machine, rows, group_size=100, on_host=True)
    problem.given["groups"] = problem.groups.cpu().numpy().astype("datetime64[D]")
    return problem


def recast(machine, rows, labels=None, scores=None, keywords=None, **options):
    """A binary problem whose ``labels`` or ``scores`` reach the product through a function."""
    problem = binary(machine, rows, **options)
    problem.given.update(keywords or {})
    if labels:
        problem.given["y_true"] = labels(problem.labels)
    if scores:
        problem.given["y_score"] = scores(problem.scores)
    return problem


def identities(machine, rows, width):
    """Embeddings as scores, and their ids as labels: 8 to an identity, with an AUC near 0.99."""
    ids = torch.randperm(rows, device=machine.tensor_device) // 8
    shared = min(3.3 / width**0.5, 0.9)  # the mean cosine of a positive pair
    centres = _normal(machine, rows // 8 + 1, width)
    embeddings = centres[ids] * shared**0.5 + _normal(machine, rows, width) * (1 - shared) ** 0.5
    return Problem(machine, ids, embeddings)


def anomalies(machine, images, height, width):
    """Masks with smooth blobs on 1.5% of the pixels, and maps with a pixel AUC near 0.92."""
    coarse = _normal(machine, images, 1, height // 32 + 2, width // 32 + 2)
    field = torch.nn.functional.interpolate(coarse, (height, width), mode="bicubic")[:, 0]
    masks = field > field.flatten().kthvalue(int(0.985 * field.numel())).values
    return Problem(machine, masks, _normal(machine, *masks.shape).add_(2 * masks).sigmoid())
