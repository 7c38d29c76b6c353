"""Which models exist, what they can do, and where a name leads."""
