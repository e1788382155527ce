"""The networks, one package for each model family."""
