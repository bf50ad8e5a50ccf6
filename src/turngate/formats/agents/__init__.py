"""Reads the conversations that coding agents save."""
