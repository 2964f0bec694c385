"""Simulate how often the manual's interval over groups of identities covers the true ROC AUC."""

import numpy as np
from scipy import stats

import gpuauc

TRIALS, GROUPS, ROWS, WIDTH = 1000, 10, 8, 16


def group_auc(rng, n_identities, noise):
    """Some identities vary far more than others, which is what makes their pairs dependent."""
    ids = np.arange(n_identities).repeat(ROWS)
    spreads = noise * rng.lognormal(0, 0.3, (n_identities, 1))
    centres = rng.normal(size=(n_identities, WIDTH))
    embeddings = centres[ids] + spreads[ids] * rng.normal(size=(len(ids), WIDTH))
    return gpuauc.evaluate_pairs(embeddings.astype(np.float32), ids).roc_auc()


def main():
    rng = np.random.default_rng(0)
    for n_identities, noise in (200, 0.7), (200, 0.45), (1000, 0.45):
        draws = [group_auc(rng, n_identities // GROUPS, noise) for _ in range(TRIALS * GROUPS)]
        aucs, truth = np.reshape(draws, (TRIALS, GROUPS)), np.mean(draws)
        low, high = stats.t.interval(0.95, GROUPS - 1, aucs.mean(1), stats.sem(aucs, 1))
        covered = np.mean((low <= truth) & (truth <= high))
        print(f"{n_identities} identities, ROC AUC {truth:.3f}: {covered:.1%} covered", flush=True)


if __name__ == "__main__":
    main()
