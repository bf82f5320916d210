"""One sentence on where a job's GPU time went."""

from slurm_hooks.views.common import View
from slurm_hooks.words import amount, percent

_REST = {
    "unused": "went to GPUs that were not used",
    "idle": "was idle",
    "cold_start": "went to starting up",
    "lost": "was lost before it was saved",
    "unobserved": "was not observed",
}


def verdict(hours: View, factors: View, unit: str, running: bool, estimated: bool) -> str:
    allocated = f"{amount(hours['allocated'])} {unit}"
    if factors["effective"] is None:
        seen = factors["coverage"]
        measured = f"only {percent(seen)} of that was" if seen else "its GPU activity was not"
        held = f"Has held {allocated} so far" if running else f"Held {allocated}"
        return f"{held}; {measured} measured.{_held_loss(hours)}"
    about = "about " if estimated else ""
    if running:
        return (
            f"Still running: of {allocated} so far, {about}{amount(hours['busy'])} were busy, "
            f"and {amount(hours['pending'])} of those are not yet known to be saved."
        )
    uncertain = hours["lost_unconfirmed"] > 0 or factors["coverage"] < 0.99
    kept = (
        f"Kept {'at least ' if uncertain else about}{amount(hours['kept'])} of {allocated} "
        f"({percent(factors['effective_low'])})"
    )
    if uncertain and not hours["kept"]:
        kept = f"None of its {allocated} is known to have been kept"
    largest = max(_REST, key=lambda bucket: hours[bucket])
    if hours[largest] < 0.05 * hours["allocated"]:
        return f"{kept}."
    if largest == "lost" and hours["lost_unconfirmed"]:
        return f"{kept}; up to {amount(hours['lost'])} may be lost, if it saved nothing."
    if largest == "lost" and hours["lost_unsaved"] == hours["lost"]:
        return f"{kept}; {amount(hours['lost'])} was lost, as it saved nothing."
    return f"{kept}; the largest other part, {amount(hours[largest])}, {_REST[largest]}."


def _held_loss(hours: View) -> str:
    if not hours["lost_held"]:
        return ""
    if hours["lost_held_unconfirmed"]:
        return f" The work of up to {amount(hours['lost_held'])} may be lost, if it saved nothing."
    return f" The work of {amount(hours['lost_held'])} was lost."
