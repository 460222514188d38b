"""What devices and services say to each other. Every message carries its format version as `v`."""
