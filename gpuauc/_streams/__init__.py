"""`Accumulator`: how batches are checked, stored, merged and saved."""
