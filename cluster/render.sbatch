#!/usr/bin/env bash
# Each task of a job array renders a range of shards, and the last to finish writes the manifest.
# There is no Ray and no open port. Submitting it again renders only what is missing.
#
#   sbatch cluster/render.sbatch --ids 10000 --expr 41 --views 12 --out /shared/faces
#
#SBATCH --job-name=depthgen
#SBATCH --array=0-9
#SBATCH --cpus-per-task=16
#SBATCH --mem=12G
#SBATCH --time=01:00:00
#SBATCH --requeue
set -euo pipefail

# Only the GPUs that Slurm gave this task, as with `sbatch --gpus=1`. Unset, it would mean all.
export CUDA_VISIBLE_DEVICES="${CUDA_VISIBLE_DEVICES-}"

part=$((SLURM_ARRAY_TASK_ID - SLURM_ARRAY_TASK_MIN + 1))
exec depthgen render "$@" --shards "$part/$SLURM_ARRAY_TASK_COUNT"
