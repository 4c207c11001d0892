#!/usr/bin/env bash
# Runs the tests with the lowest versions that rocal allows, or with the newest. It needs micromamba.
#
#   tools/test_versions.sh lowest|newest [pytest's arguments]
#
# Each has its own Python, libjpeg-turbo and copy of the checkout, in build/versions or in
# $ROCAL_VERSIONS_DIR. uv installs the rest, so UV_TORCH_BACKEND=cpu spares PyTorch's CUDA build.
set -euo pipefail
cd "$(dirname "$0")/.."
which=${1:?lowest or newest}
shift
home=$(realpath -m "${ROCAL_VERSIONS_DIR:-build/versions}/$which")
prefix=$home/env
export PATH=$prefix/bin:$PATH UV_PYTHON=$prefix/bin/python

# The lowest versions are read from where they are stated, so that no copy can go out of date.
python_version=$(sed -n 's/^requires-python = ">=\(.*\)"/\1/p' pyproject.toml)
cmake_version=$(sed -n 's/^cmake_minimum_required(VERSION \(.*\))/\1/p' CMakeLists.txt)
jpeg=$(sed -n 's/.*TURBO_VERSION_NUMBER >= \([0-9]*\).*/\1/p' CMakeLists.txt)
jpeg_version=$((jpeg / 1000000)).$((jpeg / 1000 % 1000)).$((jpeg % 1000))

build_requirements() {
  python -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["build-system"]["requires"], sep="\n")'
  printf '%s\n' "cmake>=$cmake_version" "ninja>=1.11"
}
lowest_of() { uv pip compile --quiet --resolution lowest-direct --no-deps --only-binary :all: "$@"; }

case $which in
  lowest) programs=("python=$python_version" "libjpeg-turbo==$jpeg_version") ;;
  newest) programs=(python libjpeg-turbo libdeflate libwebp-base) ;;
  *) echo "expected lowest or newest, not $which" >&2 && exit 2 ;;
esac
if [[ -d $prefix ]]; then action=install; else action=create; fi
in_prefix=(--yes --quiet --prefix "$prefix" --channel conda-forge "${programs[@]}" uv)
micromamba $action "${in_prefix[@]}"
if [[ $which-$action == newest-install ]]; then micromamba update "${in_prefix[@]}"; fi

# An editable install writes the native module into the checkout, so each gets a copy.
mkdir -p "$home/rocal"
find "$home/rocal" -mindepth 1 -maxdepth 1 ! -name build -exec rm -rf {} +
rm -rf "$home"/rocal/build/cp3* # CMake's cache is of the last run's versions.
git ls-files -z --cached --others --exclude-standard |
  tar --create --null --files-from - --ignore-failed-read | tar --extract --touch -C "$home/rocal"
cd "$home/rocal"

: >../constraints.txt
if [[ $which == lowest ]]; then
  extras=(--extra audio --extra caffe --extra remote --extra tables --extra yolo)
  { build_requirements | lowest_of -; lowest_of pyproject.toml "${extras[@]}"; } >../constraints.txt
fi
# For a new Python, scikit-image's last release may have no wheel, and it takes long to compile.
install() {
  uv pip install --quiet --upgrade --only-binary scikit-image --constraints ../constraints.txt "$@"
}
build_requirements | install --requirements -
command -v ccache >/dev/null && export CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=$PWD
CMAKE_PREFIX_PATH=$prefix JPEG_ROOT=$prefix ROCAL_REQUIRE_LIBJPEG=1 \
  install --no-build-isolation-package rocal --reinstall-package rocal --editable '.[test]'
if [[ $which == lowest ]]; then
  # Last, because a new PyTorch, which the tests compare with, asks for cuda-bindings 13.
  lowest_of pyproject.toml --extra cuda12 --extra hip | uv pip install --quiet --requirements -
fi

python --version
uv pip freeze --quiet >../versions.txt
exec python -m pytest --frameworks=skip "$@"
