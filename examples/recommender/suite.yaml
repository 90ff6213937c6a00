# A recommender project's cluster CI: tests for each merge request, larger ones each day, and a
# benchmark sweep. hpclaunch-workload stands in for the project's trainer; where it is not on the
# job's PATH, pass --var TRAINER=/path/to/hpclaunch-workload.
#
#   hpclaunch submit suite.yaml --cluster SANDBOX/cluster.yaml --tag merge_request
#   hpclaunch submit suite.yaml --cluster east --tag daily --var IMAGE=registry.example.com/train:42
name: recommender
include: [common.yaml]

jobs:
  lookup:
    extends: .per_merge
    matrix: {dtype: [f32, bf16]}
    workload: embedding
    options: {dtype: "${dtype}", rows: 1000, steps: 2}

  train:
    extends: [.per_merge, .training]
    nodes: 2

  # Reads what train wrote.
  check_export:
    extends: .per_merge
    needs: [train]
    mounts: ["${output:train}"]
    variables: {EXPORTED: "${output:train}/model.json"}
    command: grep -q checksum "$EXPORTED"

  allreduce:
    extends: .daily
    matrix: {n: [2, 8]}
    nodes: ${n}
    workload: allreduce
    options: {sizes: 8..1GiB, dtype: bf16}
    expect: {busbw: {min: 180}}

  # A limit in place of a second job that would read the first one's log.
  train_large:
    extends: [.daily, .training]
    matrix: {n: [4, 14]}
    nodes: ${n}
    walltime: 1h
    sbatch: [--network=sharp]
    variables: {SCALE: 1, BATCH: 55296}
    expect: {samples: {min: 1000000}}

  # 218 jobs.
  sweep:
    extends: .gpu
    tags: [benchmark]
    matrix:
      keys: [uniform, "zipf:1.05", "zipf:1.2"]
      n: [1, 2, 4, 8]
      batch: [256, 512, 1024, 2048, 4096, 8192, 16384, 32768, 65536]
      dtype: [f32, f16]
      include:
        - {keys: uniform, n: 14, batch: 55296, dtype: f32}
        - {keys: uniform, n: 14, batch: 55296, dtype: f16}
    nodes: ${n}
    workload: embedding
    options: {model: dlrm-dcnv2, keys: "${keys}", batch: "${batch}", dtype: "${dtype}"}
