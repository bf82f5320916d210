#!/bin/sh
# Tells gpueff's sampler that a job has its GPUs. Slurm runs hooks in reverse alphabetical order,
# so this one comes after the site's own, which may reset or test the GPUs.
[ -n "$SLURM_JOB_GPUS" ] || exit 0
# A hook that fails drains the node, and one that leaves its output open blocks it.
trap 'exit 0' EXIT HUP INT PIPE TERM XFSZ
exec </dev/null >/dev/null 2>&1
PATH=/usr/bin:/bin:/usr/local/bin
gpueff=gpueff
run=${GPUEFF_RUN_DIR:-/run/gpueff}
job=$SLURM_JOB_ID

umask 022
[ -d "$run/events" ] || { mkdir -p "$run/marks" && mkdir -m 700 "$run/events"; }
umask 077

[ ! -e "$run/marks/$job" ] || rm -f "$run/marks/$job"
# The + keeps chown from asking a directory server about the user.
true >"$run/marks/$job" && chown "+$SLURM_JOB_UID" "$run/marks/$job"

printf '%s\0' "$SLURM_CLUSTER_NAME" "$SLURMD_NODENAME" "$SLURM_JOB_GPUS" \
    "$CUDA_VISIBLE_DEVICES" "$SLURM_CONF" "$SLURM_JOB_UID" "$SLURM_JOB_GID" "$SLURM_JOB_COMMENT" \
    "$SPANK_GPUEFF_READY" "$SPANK_GPUEFF_CHECKPOINT" "$SPANK_GPUEFF_KIND" "$SPANK_GPUEFF_MAIL" \
    >"$run/events/$job.$$.begin"

read -r pid <"$run/sampler.pid" && read -r _ name state _ <"/proc/$pid/stat" &&
    [ "$name" = "(gpueff-sampler)" ] && [ "$state" != Z ] && exit
# Slurm kills the hook's process group, so the sampler has left it before the hook ends.
# shellcheck disable=SC2016
setsid /bin/sh -c '"$0" sampler --transient 2>>"$1" &' "$gpueff" "$run/sampler.log"
