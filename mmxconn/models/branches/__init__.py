"""What each task adds to the backbone: its neck, heads, loss, prediction and classes."""
