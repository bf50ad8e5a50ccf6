"""The one event that each request leaves, and what shows it: the record, the log and the metrics."""
