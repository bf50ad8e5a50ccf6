"""Holds what `turngate serve` starts: the plan, the workers, and the reloading of settings."""
