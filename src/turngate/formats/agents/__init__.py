"""The conversations that coding agents save."""
