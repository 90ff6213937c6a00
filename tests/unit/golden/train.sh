#!/bin/bash -x
#SBATCH --mail-type=FAIL
srun --container-image="${CONT}" --container-mounts="${MOUNTS}" python train.py
