#!/usr/bin/env bash
# Builds, tests and benchmarks on a machine with an NVIDIA GPU, without the network.
# The Python in use needs the build requirements and the test extra.
#
#   ROCAL_TEST_DATA=folder benchmarks/on_gpu.sh [test] [sanitize] [kernels] [host] [jpeg] [records] [heavy] [ops] [training] [video] [soak] [nvrtc] [recipes] [formats] [tables] [yolo] [serving] [audio]
#
# SKIP_BUILD=1 uses the rocal that is already built. SOAK_MINUTES is 5 unless it is set.
set -uo pipefail
cd "$(dirname "$0")/.."
export PYTHONUNBUFFERED=1
imagenet="$ROCAL_TEST_DATA/imagenet-250"

run_test() { python3 -m pytest -q -n 8 --tb=short --deselect tests/docs/test_examples.py; }
run_kernels() { python3 benchmarks/kernels.py "$imagenet"; }
run_jpeg() { python3 benchmarks/gpu_jpeg.py "$imagenet"; }
run_nvrtc() { python3 benchmarks/nvrtc_digest.py "$imagenet"; }
run_recipes() {
  python3 benchmarks/releases.py "$imagenet" --device gpu --rounds 3 --cases recipe:256 recipe:32 \
    heavy:256 dino:64 boxes:16 masks:16 large:256 train:64 train-heavy:64
}
run_formats() {
  python3 benchmarks/formats.py "$imagenet" --device gpu --batch-size 256 --rounds 3 &&
    python3 benchmarks/segmentation.py "$imagenet" --device gpu --batch-size 8 --rounds 3 &&
    python3 benchmarks/releases.py "$imagenet" --device gpu --rounds 3 --cases \
      train:256:one-in-five-progressive train:256:png
}
run_records() {
  python3 benchmarks/tfrecord.py "$imagenet" --device gpu --batch-size 256 --seconds 1.5 --rounds 7
}
run_tables() { python3 benchmarks/tables.py "$imagenet" --device gpu --batch-size 256 --rounds 3; }
run_yolo() { python3 benchmarks/yolo.py "$imagenet" --device gpu; }
run_serving() { python3 benchmarks/serving.py "$imagenet" --device gpu; }
run_audio() { python3 benchmarks/audio.py "$ROCAL_TEST_DATA/audio/speech" --device gpu; }
run_ops() { python3 benchmarks/operators.py "$imagenet" --device gpu; }
run_heavy() {
  for threads in 4 16; do
    python3 benchmarks/heavy.py "$imagenet" --device gpu --batch-size 256 --threads $threads \
      --seconds 1 --rounds 3 --alone || return
  done
}
run_training() { python3 benchmarks/training.py "$imagenet"; }
run_video() {
  python3 benchmarks/video.py "$imagenet" --device gpu --seconds 2 --cases random whole &&
    python3 benchmarks/video_soak.py --device gpu --videos 20000
}
run_soak() {
  python3 benchmarks/soak.py "$imagenet" --device gpu --batch-size 256 --minutes "${SOAK_MINUTES:-5}"
}
run_host() {
  python3 benchmarks/imagenet.py "$imagenet" --device gpu --batch-size 256 --seconds 3 --rounds 3
}
run_sanitize() {
  local tool tests="gpu_equals_cpu or same_frames or (test_gpu_ and not real_files and not photographs)"
  for tool in memcheck racecheck; do
    compute-sanitizer --target-processes application-only --tool "$tool" --error-exitcode 1 \
      python3 -m pytest -q --tb=short --exact-buffers \
      tests/compiler/test_fusion.py tests/backends/test_gpu_{jpeg,progressive,png}.py \
      tests/loaders/formats/test_video.py -k "$tests" || return
  done
}

[ -n "${SKIP_BUILD:-}" ] || python3 -m pip install -q --no-index --no-deps --no-build-isolation -e . || exit
status=0
for part in "$@"; do
  echo "== $part"
  "run_$part" || status=1
done
exit $status
