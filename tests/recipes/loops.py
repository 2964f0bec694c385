"""The recipes for PyTorch, checked against scikit-learn. Each rank of a job runs this."""

import tempfile

import accelerate
import lightning
import numpy as np
import torch
import transformers
from sklearn.metrics import average_precision_score, roc_auc_score
from torch.utils.data import TensorDataset

from tests.arrays import assert_close
from tests.recipes.page import N_ROWS, make_rows, run

# The number of logits, and the shape of a row's labels; None is one for each token.
HEADS = {"two logits": (2, ()), "classes": (3, ()), "tokens": (3, None), "labels": (3, (3,))}
MODES = {
    "whole": {},
    "by batch": {"batch_eval_metrics": True},
    "lists": {"eval_do_concat_batches": False},
    "both": {"batch_eval_metrics": True, "eval_do_concat_batches": False},
}


def padded(rows):
    """Each batch is as long as its longest sentence."""
    pad = torch.nn.utils.rnn.pad_sequence
    tokens, labels = ([torch.tensor(row[name]) for row in rows] for name in ("input_ids", "labels"))
    tokens = pad(tokens, batch_first=True)
    labels = pad(labels, True, -100) if labels[0].ndim else torch.stack(labels)
    return {"input_ids": tokens, "attention_mask": tokens > 0, "labels": labels}


def check_trainer(head, mode):
    (n_logits, label_shape), rng = HEADS[head], np.random.default_rng(0)
    dataset = []
    for row in range(N_ROWS):
        tokens = rng.integers(1, 1000, size=3 + row % (2 + row // 300))
        shape = tokens.shape if label_shape is None else label_shape
        labels = rng.integers(2 if head == "labels" else n_logits, size=shape)
        dataset.append(
            {"input_ids": tokens, "labels": 1.0 * labels if head == "labels" else labels}
        )
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = transformers.BertConfig(
        vocab_size=1000, num_hidden_layers=1, num_labels=n_logits, initializer_range=0.5, **sizes
    )
    kind = "Token" if head == "tokens" else "Sequence"
    model = getattr(transformers, f"BertFor{kind}Classification")(config).double().eval()

    with tempfile.TemporaryDirectory() as folder:
        options = {"use_cpu": True, "report_to": "none", "disable_tqdm": True, **MODES[mode]}
        arguments = transformers.TrainingArguments(
            folder, per_device_eval_batch_size=125, **options
        )
        names = {"model": model, "arguments": arguments, "collate": padded, "dataset": dataset}
        found = run("Hugging Face Trainer", **names)

    with torch.no_grad():
        logits, labels = model(**(whole := padded(dataset))).logits, whole["labels"]
    if head != "labels":
        logits, labels = logits[labels >= 0].softmax(1), labels[labels >= 0]
        labels = torch.nn.functional.one_hot(labels)
    if head == "two logits":
        logits, labels = logits[:, 1], labels[:, 1]
    expected = [metric(labels, logits) for metric in (roc_auc_score, average_precision_score)]
    actual = [found["metrics"][f"eval_{name}"] for name in ("roc_auc", "average_precision")]
    assert_close(actual, expected, 1e-9)


def linear_problem():
    """A model, its data, and scikit-learn's ROC AUC."""
    torch.manual_seed(0)
    features, labels = map(torch.tensor, make_rows(3))
    model = torch.nn.Linear(4, 3).double()
    probabilities = model(features.double()).softmax(1).detach()
    expected = roc_auc_score(labels, probabilities, multi_class="ovr")
    return model, TensorDataset(features.double(), labels), expected


def check_accelerate(number):
    accelerator, (model, dataset, expected) = accelerate.Accelerator(cpu=True), linear_problem()
    model = accelerator.prepare(model)
    found = run("Accelerate", number, accelerator=accelerator, model=model, dataset=dataset)
    assert_close(found["roc_auc"], expected)


def check_lightning(n_ranks):
    model, dataset, expected = linear_problem()
    module = run("Lightning")["Classifier"](model, dataset)
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(accelerator="cpu", devices=n_ranks, **quiet)
    for _ in range(2):
        assert_close(trainer.validate(module, verbose=False)[0]["val/auroc"], expected, 1e-7)
        assert not module.auroc.update_called


if __name__ == "__main__":
    for head in "two logits", "classes", "tokens":
        for mode in MODES:
            check_trainer(head, mode)
    check_accelerate(0)
    check_accelerate(1)
    check_lightning(2)
    print(f"checked on {torch.distributed.get_world_size()} ranks")
