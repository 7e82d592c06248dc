"""Light heads, for one trunk or for two streams."""
