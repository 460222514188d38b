"""Running the denoising network on streams and on files."""
