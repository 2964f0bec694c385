"""`Evaluation`: rows that are ranked once, and the questions that they answer."""
