"""Pure file readers and writers. None of them imports torch."""
