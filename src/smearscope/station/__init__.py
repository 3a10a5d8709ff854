"""The web pages and the HTTP API. Pages only read; every change goes through the API."""
