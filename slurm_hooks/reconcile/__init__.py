"""Bringing the spool and Slurm's accounting into the ledger."""
