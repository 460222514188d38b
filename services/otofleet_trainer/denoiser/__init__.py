"""Training and evaluation of the denoiser."""
