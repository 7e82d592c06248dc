"""The files that labelling tools and detectors save boxes in."""
