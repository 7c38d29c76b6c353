"""The CPU time of every kind of work, at its usual size and at ten times that."""
