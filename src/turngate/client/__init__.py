"""Holds the guard for the OpenAI and Anthropic clients. It imports neither SDK."""
