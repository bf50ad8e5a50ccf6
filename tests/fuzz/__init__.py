"""Coverage-guided fuzzing of what turngate parses itself. `scripts/fuzz` runs it."""
