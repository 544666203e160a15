#!/usr/bin/env bash
# An example for Slurm: sbatch scripts/slurm-job.sh lda /data/news --topics 100 -o /data/topics
# Each task is a worker, and its --cpus-per-task are its threads.
# The environment that has Harpist, the input and the output must be visible on every node.
# Slurm signals the workers two minutes before the time limit; they save their step and end with
# status 75. The job then puts itself back in the queue, and --resume goes on from there.
#SBATCH --job-name=harpist
#SBATCH --ntasks=2
#SBATCH --time=04:00:00
#SBATCH --signal=TERM@120
#SBATCH --requeue
#SBATCH --open-mode=append

export MPIR_CVAR_CH4_NETMOD=ofi  # The bundled MPICH's other transport often fails to start under srun.
srun --mpi=pmi2 --kill-on-bad-exit --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" harpist "$@" --resume
status=$?
if ((status == 75 && ${SLURM_RESTART_COUNT:-0} < 20)); then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
