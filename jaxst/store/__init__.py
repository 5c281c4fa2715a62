"""What a run keeps on disk: its folder, lock, record, model and embeddings, and migrations."""
