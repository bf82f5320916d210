"""Checks of all that can be wrong without an error anywhere."""
