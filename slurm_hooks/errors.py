class GpueffError(Exception):
    """A failure that the user can act on. Its message gives the cause and the remedy."""
