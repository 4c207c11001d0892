#!/usr/bin/env bash
# Builds, tests and benchmarks on a machine with an NVIDIA GPU, without the network.
# The Python in use needs the build requirements and the test extra.
#
#   ROCAL_TEST_DATA=folder benchmarks/on_gpu.sh [test] [sanitize] [kernels] [host]
set -uo pipefail
cd "$(dirname "$0")/.."
export PYTHONUNBUFFERED=1
imagenet="$ROCAL_TEST_DATA/imagenet-250"

run_test() { python3 -m pytest -q -n 8 --tb=short --deselect tests/test_examples.py; }
run_kernels() { python3 benchmarks/kernels.py "$imagenet"; }
run_host() {
  python3 benchmarks/imagenet.py "$imagenet" --device gpu --batch-size 256 --seconds 3 --rounds 3
}
run_sanitize() {
  for tool in memcheck racecheck; do
    compute-sanitizer --tool "$tool" --error-exitcode 1 \
      python3 -m pytest -q --tb=short --exact-buffers tests/test_fusion.py -k gpu || return
  done
}

python3 -m pip install -q --no-index --no-deps --no-build-isolation -e . || exit
status=0
for part in "$@"; do
  echo "== $part"
  "run_$part" || status=1
done
exit $status
