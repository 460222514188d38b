"""The hearing aid itself."""
