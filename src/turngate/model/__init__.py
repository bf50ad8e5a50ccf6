"""What every other part shares: JSON, the view of a request, pairing, findings, rules and edits. No I/O."""
