"""Finding a job's checkpoints and readiness. All of this runs as the job's user."""
