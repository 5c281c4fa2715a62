"""From rows and settings to a checked task: roles, classes, labels, votes and the head."""
