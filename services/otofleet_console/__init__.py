"""Records, the HTTP API and the web console."""
