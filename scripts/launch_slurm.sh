#!/usr/bin/env bash
#SBATCH --job-name=jaxst
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --signal=TERM@120
#SBATCH --requeue
#
# One run on several nodes, with one task for each GPU, as JAX expects under Slurm.
#
#   sbatch [--nodes N ...] scripts/launch_slurm.sh [jaxst train arguments] --out SHARED_DIR
#
# Submit it from an environment with jaxst's `cuda` extra. Two minutes before the time limit the
# run saves and exits; submitting the same command again resumes it.
set -euo pipefail

# Some versions of srun do not inherit this from sbatch, and would give each task one core.
srun --cpus-per-task "${SLURM_CPUS_PER_TASK:-1}" --kill-on-bad-exit \
  jaxst train "$@" --compute.distributed true
