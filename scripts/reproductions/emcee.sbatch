#!/bin/bash
# The chain of Feldmann (2020) on a SLURM cluster: sbatch emcee.sbatch TABLE FOLDER
# Submit it again, or let SLURM requeue it, and the chain goes on from its checkpoint.
#SBATCH --job-name=sfpymc
#SBATCH --ntasks=216
#SBATCH --cpus-per-task=1
#SBATCH --mem-per-cpu=2G
#SBATCH --time=01:00:00
#SBATCH --requeue
# SIGTERM comes ten minutes before the limit, which leaves time to write posterior.nc.
#SBATCH --signal=TERM@600

set -euo pipefail
# Load the cluster's MPI here, and activate an environment that has sfpymc[mpi].
export OMP_NUM_THREADS=1

srun --kill-on-bad-exit sfpymc fit "$1" --mass-range 9 11 --select in_C18=True \
    --model feldmann2020 --errors as-quoted \
    --sampler emcee --preset paper --seed 1 --resume --out "$2"
