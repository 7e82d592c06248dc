"""Light heads for one trunk or two streams: few layers, and no norm layer."""
