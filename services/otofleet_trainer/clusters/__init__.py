"""Finding and scoring fitting clusters and presets."""
