workload_dir: /lustre/me/bin
job_setup: [module load openmpi]
variables: {DATASET: /gpfs/criteo}
defaults: {account: ml-perf, partition: batch}
container_runtime:
  run: podman run --rm --network=host --env=SLURM_* --env=PMIX_*
  gpus: --device=nvidia.com/gpu=all
  mount: --volume={{source}}:{{target}}
  read_only_mount: --volume={{source}}:{{target}}:ro
  variable: --env={{name}}
  workdir: --workdir={{path}}
