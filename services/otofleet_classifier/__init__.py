"""The audiogram classifier service."""
