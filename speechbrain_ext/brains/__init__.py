"""What the recipes of one model family share."""
