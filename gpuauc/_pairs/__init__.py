"""Verification over all pairs of embeddings, a tile of pairs at a time."""
