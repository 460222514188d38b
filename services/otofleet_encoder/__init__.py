"""The mel-phase encoder service."""
