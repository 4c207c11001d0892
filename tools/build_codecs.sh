#!/usr/bin/env bash
# Builds the codec libraries that release wheels hold, into the prefix that is given.
# Those of manylinux_2_28 are too old. On x86-64 this needs NASM.
#
# Before changing a version, run tests/loaders/decoders and tests/backends/test_gpu_jpeg.py on it.
set -euo pipefail
prefix=$(realpath -m "$1")

# build URL SHA256 [CMake's options]
build() {
  cd "$(mktemp -d)"
  curl --fail --location --output source.tar.gz "$1"
  sha256sum --check <<<"$2  source.tar.gz"
  tar --extract --file source.tar.gz --strip-components 1
  cmake -S . -B out -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_INSTALL_PREFIX="$prefix" -DCMAKE_INSTALL_LIBDIR=lib "${@:3}"
  cmake --build out --parallel "$(nproc)" --target install
}

build https://github.com/libjpeg-turbo/libjpeg-turbo/archive/3.2.0.tar.gz \
  980dd81f425082aa6d7c9e47fef27554ce7a9ffc8e2f6e863b97d263c5c50858 \
  -DREQUIRE_SIMD=ON -DENABLE_STATIC=OFF -DWITH_TESTS=OFF -DWITH_TOOLS=OFF -DWITH_TURBOJPEG=OFF
build https://github.com/ebiggers/libdeflate/archive/v1.26.tar.gz \
  bba03fffc5538576213675ce6968fcff6ce2e67d82e4d5febea2d05f9f13cf85 \
  -DLIBDEFLATE_BUILD_STATIC_LIB=OFF -DLIBDEFLATE_BUILD_GZIP=OFF
build https://storage.googleapis.com/downloads.webmproject.org/releases/webp/libwebp-1.6.0.tar.gz \
  e4ab7009bf0629fd11982d4c2aa83964cf244cffba7347ecd39019a9e38c4564 \
  -DBUILD_SHARED_LIBS=ON
