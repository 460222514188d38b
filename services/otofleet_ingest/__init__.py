"""audio-ingest: the devices' WebSocket gateway, in both directions."""
