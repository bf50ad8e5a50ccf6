"""Records and sessions, on SQLite or PostgreSQL. The recorder and the journal fill them from each event."""
