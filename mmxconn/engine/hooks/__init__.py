"""The hooks of a training run."""
