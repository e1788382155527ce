"""What the recipes share: models, training, the experiment runner, decoding and scoring."""
