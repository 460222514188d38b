"""Audiograms, findings and prescriptions as plain values."""
