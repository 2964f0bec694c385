"""Metrics over all the ranks of a ``torch.distributed`` job."""
