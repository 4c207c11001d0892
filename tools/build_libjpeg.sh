#!/usr/bin/env bash
# Builds the libjpeg-turbo that release wheels hold, into the prefix that is given.
# manylinux_2_28 has only 1.5, which is too old. On x86-64 this needs NASM.
set -euo pipefail

# Before changing these, run tests/loaders/decoders/test_decoders.py and tests/backends/test_gpu_jpeg.py on the new version.
version=3.2.0
sha256=980dd81f425082aa6d7c9e47fef27554ce7a9ffc8e2f6e863b97d263c5c50858

prefix=$(realpath -m "$1")
cd "$(mktemp -d)"
curl --fail --location --output source.tar.gz \
  "https://github.com/libjpeg-turbo/libjpeg-turbo/archive/$version.tar.gz"
sha256sum --check <<<"$sha256  source.tar.gz"
tar --extract --file source.tar.gz --strip-components 1
cmake -S . -B out -DCMAKE_BUILD_TYPE=Release -DREQUIRE_SIMD=ON \
  -DCMAKE_INSTALL_PREFIX="$prefix" -DCMAKE_INSTALL_LIBDIR=lib \
  -DENABLE_STATIC=OFF -DWITH_TESTS=OFF -DWITH_TOOLS=OFF -DWITH_TURBOJPEG=OFF
cmake --build out --parallel "$(nproc)" --target install
