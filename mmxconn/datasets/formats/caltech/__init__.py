"""The Caltech benchmark's videos, annotations and results."""
