"""A simulated centre, for trying gpueff without Slurm or a GPU."""
