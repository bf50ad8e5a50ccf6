"""Handles the caller's side of the proxy: it admits a request and reads it."""
