"""Defines the one event of each request, and reports it as a record, in the log and in the metrics."""
