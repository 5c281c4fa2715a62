"""Small helpers that every other package may import. They know nothing of models or runs."""
