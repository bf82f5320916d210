"""All that runs a Slurm command or parses its output."""
