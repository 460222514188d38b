"""The denoiser service, which also measures each stream's scene."""
