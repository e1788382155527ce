"""What the recipes share: the Brain base, the experiment runner, models, decoding and scoring."""
