"""The work behind `classify` and `recommend`, kept apart so that other commands start without it."""
