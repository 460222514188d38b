"""Training and scoring the classifier of hearing-loss types."""
