#!/usr/bin/env bash
#SBATCH --job-name=css-wsss-stage1 --requeue --open-mode=append
# Train stage 1. Under sbatch, the job's tasks work as one team.
#   bash|sbatch stages/stage1.sh RUN --data DIR --dataset SPEC [OPTION...]
exec ${SLURM_JOB_ID:+srun --kill-on-bad-exit} css-wsss stage1 fit --run-dir "$@" \
    ${SLURM_JOB_ID:+--trainer.num_nodes $SLURM_JOB_NUM_NODES --trainer.devices ${SLURM_NTASKS_PER_NODE:-1}}
