"""Losses that upstream lacks, or gets wrong."""
