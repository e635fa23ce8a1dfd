name: CI
on:
  pull_request:
  push:
    branches: [main]
  workflow_dispatch:
permissions:
  contents: read
concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}
defaults:
  run:
    shell: bash
jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Allow perf events
        run: sudo sysctl kernel.perf_event_paranoid=2
      # The scripts need Debian's packages and its arm64 kernel. Docker's own filter forbids perf events.
      - name: Run all checks
        run: |
          docker run --rm --init --security-opt seccomp=unconfined --cap-add PERFMON --cap-add SYS_PTRACE \
            --volume "$PWD:/checkout:ro" rust:1.95-bookworm \
            sh -ec 'cp -r /checkout /pmcount && /pmcount/.ci/run'

  silicon:
    runs-on: ubuntu-24.04-arm
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Allow perf events and user-space reads
        run: |
          sudo sysctl kernel.perf_event_paranoid=1
          # The setting exists only where the kernel has found a PMU.
          sudo sysctl --ignore kernel.perf_user_access=1
      - name: Count on this CPU
        run: .ci/silicon "$RUNNER_TEMP/silicon"
      - name: Show the summary
        if: ${{ !cancelled() }}
        run: cat "$RUNNER_TEMP/silicon/summary.md" >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: silicon
          path: ${{ runner.temp }}/silicon
          if-no-files-found: error
