"""The SQLite database: its schema, and all SQL."""
