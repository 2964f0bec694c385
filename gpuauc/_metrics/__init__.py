"""One file for each metric, and what they share: the `Metric` record and averaging."""
