"""Model folders, here or on the Hub: finding one, and refusing a damaged one. Nothing here imports torch."""
