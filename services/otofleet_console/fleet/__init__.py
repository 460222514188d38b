"""Devices: their identities, sessions, wanted state and models."""
