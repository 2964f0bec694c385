"""What every peer needs to take a problem and hand back an answer."""

import torch


class UnsupportedError(Exception):
    """The peer does not offer this."""


def require(condition, missing):
    if not condition:
        raise UnsupportedError(f"no {missing}")


def as_is(result):
    return result


def widened(scores):
    """The narrowest of float32 and float64 that holds the scores."""
    fits = scores.element_size() <= 2 or scores.dtype == torch.float32
    return scores.float() if fits else scores.double()
