"""The formulas, once, for either backend. Nothing here checks input or warns."""
