"""The steps of a run, the checks before them, and the reuse of finished ones."""
