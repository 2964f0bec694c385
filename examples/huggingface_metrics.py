"""Token-level ROC AUC in a Hugging Face Trainer, whose labels are padded with -100.

    python examples/huggingface_metrics.py

Running it takes transformers and accelerate. It downloads nothing.
"""

import tempfile

import numpy as np
import transformers

from gpuauc.recipes import ComputeMetrics

NUM_CLASSES = 3


def make_sentences(count, length=12):
    """A token's class is its number modulo 3."""
    rng = np.random.default_rng(0)
    for n_tokens in rng.integers(4, length, count):
        tokens, is_real = rng.integers(1, 50, length), np.arange(length) < n_tokens
        yield {
            "input_ids": tokens * is_real,
            "attention_mask": is_real.astype(int),
            "labels": np.where(is_real, tokens % NUM_CLASSES, -100),
        }


def main():
    transformers.set_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 1}
    config = transformers.BertConfig(
        vocab_size=50, num_hidden_layers=1, num_labels=NUM_CLASSES, **sizes
    )
    sentences = list(make_sentences(200))
    with tempfile.TemporaryDirectory() as folder:
        trainer = transformers.Trainer(
            transformers.BertForTokenClassification(config),
            transformers.TrainingArguments(
                folder,
                batch_eval_metrics=True,
                learning_rate=1e-3,
                report_to="none",
                save_strategy="no",
            ),
            train_dataset=sentences[:150],
            eval_dataset=sentences[150:],
            compute_metrics=ComputeMetrics(),
        )
        trainer.train()
        metrics = trainer.evaluate()
    print(*(f"{name} {metrics[f'eval_{name}']:.6f}" for name in ("roc_auc", "average_precision")))


if __name__ == "__main__":
    main()
