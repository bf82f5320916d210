"""How often to save."""

from math import sqrt


def best_interval(save_seconds: float, seconds_between_failures: float) -> float:
    """Young's interval, with Daly's correction. It assumes failures that come at random."""
    share = save_seconds / (2 * seconds_between_failures)
    if share >= 1:
        return seconds_between_failures
    young = sqrt(2 * save_seconds * seconds_between_failures)
    return young * (1 + sqrt(share) / 3 + share / 9) - save_seconds
