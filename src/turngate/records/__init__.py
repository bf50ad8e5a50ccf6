"""The decision record, and what consumes it: the log, the metrics, the store and the session journal."""
