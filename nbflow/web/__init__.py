"""The browser face: a web inbox and an HTTP API."""
