# A workflow that runs a suite; save it under .github/workflows/. The runner needs hpclaunch, the
# cluster files east.yaml and west.yaml under ~/.config/hpclaunch/clusters/, and an SSH login to
# both, unless it is a login node.
name: cluster

on:
  pull_request:
  schedule:
    - cron: "0 2 * * *"

permissions:
  contents: read

concurrency:
  group: cluster-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  suite:
    # A fork's code would run on the cluster under the runner's account.
    if: github.event_name == 'schedule' || github.event.pull_request.head.repo.full_name == github.repository
    runs-on: [self-hosted, slurm]
    timeout-minutes: 360
    env:
      IMAGE: registry.example.com/train:${{ github.sha }}
      RUN: github-${{ github.run_id }}-${{ github.run_attempt }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0  # so that the pull request's base is in the checkout

      - name: Tests for the changed paths
        if: github.event_name == 'pull_request'
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
          NUMBER: ${{ github.event.number }}
        run: >
          hpclaunch submit ci/suite.yaml --cluster east --cluster west --var "IMAGE=$IMAGE"
          --tag merge_request --changed-since "$BASE" --run "$RUN" --supersede "pr-$NUMBER"
          --deadline 5h --html report.html --markdown - >>"$GITHUB_STEP_SUMMARY"

      - name: Daily tests
        if: github.event_name == 'schedule'
        run: >
          hpclaunch submit ci/suite.yaml --cluster east --var "IMAGE=$IMAGE" --tag daily
          --run "$RUN" --deadline 5h --html report.html --markdown - >>"$GITHUB_STEP_SUMMARY"

      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: report
          path: report.html
          retention-days: 30
