#!/bin/bash
# One run as a batch job, which saves and requeues itself before its time limit. Activate rfseg's
# environment first; the arguments are those of `rfseg train`:
#     sbatch --account=LAB pipelines/train_one.sbatch unet_trf204 --dataset hc18 --dataset_dir /data/hc18
# For several GPUs or nodes, write a study with one run.

#SBATCH --job-name=rfseg-train
#SBATCH --time=04:00:00
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=4
#SBATCH --mem=32G
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

srun --cpus-per-task="$SLURM_CPUS_PER_TASK" rfseg train "$@"
status=$?

# 75 means saved and stopped. A job that was cancelled is no longer running, and stays cancelled.
if [ "$status" = 75 ] && squeue --noheader --jobs="$SLURM_JOB_ID" --format=%T | grep -qE 'RUNNING|SIGNALING'; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
