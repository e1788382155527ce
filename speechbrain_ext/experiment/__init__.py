"""A whole run: its settings, folds, folder, leak checks, tests and report."""
