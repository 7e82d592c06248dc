"""The pages that `test` and `ablate` write: one file each, with no script and no link out."""
