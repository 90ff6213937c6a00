defaults: {walltime: 15m}
variables: {NCCL_DEBUG: WARN}
jobs:
  allreduce:
    workload: allreduce
    nodes: 2
    gpus_per_node: 8
    exclusive: true
    container: nvcr.io/nvidia/pytorch:25.06-py3
    mounts: ["${DATASET}:/data:ro"]
    options: {sizes: 8..1GiB, dtype: bf16}
  unit:
    command: ctest --test-dir /opt/build
    cpus_per_task: 16
    memory: 64G
    workdir: ~/src
    secrets: [TOKEN]
  awkward:
    command: |
      echo "it's $GREETING"
      ls ~/*.log | wc -l
    comment: 'say "hi" #1 \ 100%'
    variables: {GREETING: "$$5, ‘quoted’ `and` \\"}
    sbatch: [--network=sharp]
    srun: [--label]
  train:
    script: train.sh
    nodes: 14
    container: registry.example.org:5000/team/train:v1
    mounts: ["${DATASET}:/data", /scratch]
  evaluate:
    command: python evaluate.py
    container: registry.example.org#team/evaluate@sha256:c01128c62addfaef29e0e283c2ae73f6b95f1fec9b79ecfcae368a34b349dc1d
    mounts: ["${DATASET}/day 1:/data"]
    needs: [train]
    artifacts: [scores.csv]
    secrets: [TOKEN]
