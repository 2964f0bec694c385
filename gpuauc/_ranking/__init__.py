"""From checked rows to tallies: one sort, and what any metric needs to read it."""
