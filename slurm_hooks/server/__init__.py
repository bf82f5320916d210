"""Answering users' queries for them, so that they need no access to the database."""
