"""The study behind tools/ablate.py."""
