"""The area under the per-region overlap curve, for anomaly maps."""
