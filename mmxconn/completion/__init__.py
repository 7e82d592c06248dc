"""The labels that a dataset lacks, made from those that it has and by trained networks."""
