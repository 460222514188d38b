"""Wearers: their audiograms, fittings, feedback and need of attention."""
