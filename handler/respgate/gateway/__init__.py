"""One turn from end to end."""
