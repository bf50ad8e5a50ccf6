"""Real frameworks and a real model server, through the real proxy. `scripts/interop` runs it."""
