"""Stores records and sessions on SQLite or PostgreSQL. The recorder and the journal write them from each event."""
