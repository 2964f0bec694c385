"""What a stream of batches keeps, and how that is merged, shrunk and ranked."""
