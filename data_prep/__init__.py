"""From a corpus to checked manifests and splits. Nothing here imports torch."""
