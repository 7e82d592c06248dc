"""Drawn street scenes, written in the formats of Caltech and Cityscapes."""
