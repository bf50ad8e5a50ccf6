"""The benchmark. `scripts/benchmark` runs it, and docs/performance.md has its method and its figures."""
