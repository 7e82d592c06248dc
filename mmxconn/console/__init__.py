"""What a user sees while a command runs: lines, tables and one progress bar."""
