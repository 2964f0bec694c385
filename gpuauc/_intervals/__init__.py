"""Confidence intervals and comparisons. ``docs/intervals.md`` explains the methods.

A call goes from `interval` through `plan` and `models` to one `estimate` for each model, which
`results` turns into bounds and p-values. A metric supplies only its `influence`: see `areas` and
`crossings`. `sample` accounts for weights and clusters, and `averages` for columns and groups.
"""
