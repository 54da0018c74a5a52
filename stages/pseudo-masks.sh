#!/usr/bin/env bash
#SBATCH --job-name=css-wsss-pseudo-masks --requeue --open-mode=append
# Export the pseudo-masks. Under sbatch, the job's tasks work as one team.
#   bash|sbatch stages/pseudo-masks.sh RUN [OPTION...]
exec ${SLURM_JOB_ID:+srun --kill-on-bad-exit} css-wsss pseudo-masks export --run-dir "$@" \
    ${SLURM_JOB_ID:+--trainer.num_nodes $SLURM_JOB_NUM_NODES --trainer.devices ${SLURM_NTASKS_PER_NODE:-1}}
