"""The accounting rules. Pure: no I/O, and no import from the rest of the package."""
