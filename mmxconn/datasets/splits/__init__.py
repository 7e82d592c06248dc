"""Divides a user's own images into training, validation and test sets. See docs/splits.md."""
