"""Repairs of upstream, each with its reason."""
