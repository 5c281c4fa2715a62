"""The labeling page: a local server, and the static files that it serves."""
