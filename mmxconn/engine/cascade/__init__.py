"""Calibrates the chained cascade's thresholds while it trains."""
