#!/bin/sh
# Tells gpueff's sampler that the site's own epilogs are over, so that it may use NVML again for
# the node's other jobs. Slurm runs hooks in reverse alphabetical order, so this one comes last.
trap 'exit 0' EXIT HUP INT PIPE TERM XFSZ
exec </dev/null >/dev/null 2>&1
run=${GPUEFF_RUN_DIR:-/run/gpueff}
[ -n "$SLURM_JOB_GPUS" ] || [ -e "$run/released.$SLURM_JOB_ID" ] || exit
true >"$run/events/$SLURM_JOB_ID.$$.resume"
