"""The public functions: docstrings, options and warnings."""
