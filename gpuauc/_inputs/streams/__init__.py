"""Checks on an accumulator's options, batches and files."""
