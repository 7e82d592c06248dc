"""Which frames each iteration trains on."""
