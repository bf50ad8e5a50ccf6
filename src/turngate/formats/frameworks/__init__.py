"""Reads the messages that frameworks and tracers dump, without importing any of them."""
