"""The messages that frameworks and tracers dump. None of them is imported."""
