"""The base Brain and its parts: data, augmentation, losses, schedulers, checkpoints and distributed training."""
