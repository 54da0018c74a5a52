#!/usr/bin/env bash
# Every step in order: as SLURM jobs that wait for each other where there is sbatch, else here and now.
# A pre-empted job is requeued and carries on. After any other stop, run this again.
#   [SCHEDULER=bash] [JOB_OPTIONS="--ntasks-per-node=4 --gpus-per-node=4"] \
#       bash stages/all.sh RUN --data DIR --dataset SPEC [OPTION...]
set -euo pipefail
stages=$(dirname "${BASH_SOURCE[0]}")
run=${1:?Give the run folder, then the options of css-wsss run}
shift

previous=
step() {
    if [[ ${SCHEDULER:-} == bash ]] || ! command -v sbatch >/dev/null; then
        bash "$stages/$1.sh" "${@:2}"
        return
    fi
    # shellcheck disable=SC2086  # JOB_OPTIONS holds several words
    previous=$(sbatch --parsable --kill-on-invalid-dep=yes ${previous:+--dependency=afterok:$previous} \
        ${JOB_OPTIONS:-} "$stages/$1.sh" "${@:2}")
    previous=${previous%%;*}
    echo "$1: job $previous"
}

step stage1 "$run" "$@"
step pseudo-masks "$run" "$@"
step stage2 "$run" "$@"
step report "$run"
