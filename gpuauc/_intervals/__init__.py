"""Confidence intervals, and comparisons of models."""
