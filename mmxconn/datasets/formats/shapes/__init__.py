"""Outlines, and the formats of the tools that draw them."""
