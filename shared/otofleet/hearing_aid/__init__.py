"""The sound path that a device runs, and the test box that measures it."""
