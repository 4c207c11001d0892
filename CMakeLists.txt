cmake_minimum_required(VERSION 3.18)
project(rocal LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
# Left to pybind11, this search fails on Python 3.15 when a build folder is used a second time.
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS csrc/cpu/*.cpp)
pybind11_add_module(_native NO_EXTRAS ${sources})
target_include_directories(_native PRIVATE csrc)
target_link_libraries(_native PRIVATE ${CMAKE_DL_LIBS})
# Contraction would make results depend on fusion and on the processor. Nothing reads floating-point
# exception flags, and saying so lets the compiler vectorise loops that compare floats.
# Vectors are passed by value only between functions that are inlined, so their ABI does not matter.
target_compile_options(_native PRIVATE -Wall -Wno-psabi
                       -ffp-contract=off -fno-trapping-math -fno-math-errno)

# The files that use pybind11 are compiled as one, which halves the build. So their private names
# must differ.
set_target_properties(_native PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
file(GLOB bindings CONFIGURE_DEPENDS csrc/cpu/bindings/*.cpp)
set_source_files_properties(${bindings} PROPERTIES UNITY_GROUP bindings)

# Plain libjpeg has no partial decoding, and libjpeg-turbo gives other pixels before 2.1.
# jpeg_decoder.cpp relies on the start of a private struct: check it before allowing a later version.
find_package(JPEG)
if(JPEG_FOUND)
  include(CheckCXXSourceCompiles)
  set(CMAKE_REQUIRED_INCLUDES ${JPEG_INCLUDE_DIRS})
  set(CMAKE_REQUIRED_LIBRARIES ${JPEG_LIBRARIES})
  unset(JPEG_IS_TURBO CACHE)  # The headers may have changed since the last build.
  check_cxx_source_compiles([[
    #include <cstdio>
    #include <jpeglib.h>
    static_assert(LIBJPEG_TURBO_VERSION_NUMBER >= 2001000 && LIBJPEG_TURBO_VERSION_NUMBER < 4000000);
    int main() { jpeg_crop_scanline(nullptr, nullptr, nullptr); }
  ]] JPEG_IS_TURBO)
endif()
if(JPEG_FOUND AND JPEG_IS_TURBO)
  target_compile_definitions(_native PRIVATE ROCAL_HAS_LIBJPEG)
  target_link_libraries(_native PRIVATE JPEG::JPEG)
elseif("$ENV{ROCAL_REQUIRE_LIBJPEG}")
  message(FATAL_ERROR "A release wheel needs the headers of libjpeg-turbo 2.1 to 3.x: see docs/install.md.")
else()
  message(STATUS "The headers of libjpeg-turbo 2.1 to 3.x were not found: rocal will load Pillow's copy.")
endif()

# Without libdeflate rocal uses zlib, which is slower. Without libwebp it loads Pillow's copy.
function(link_if_found name header)
  string(TOUPPER lib${name} LIBRARY)
  find_path(${LIBRARY}_HEADERS ${header})
  find_library(${LIBRARY}_FILE ${name})
  if(${LIBRARY}_HEADERS AND ${LIBRARY}_FILE)
    target_compile_definitions(_native PRIVATE ROCAL_HAS_${LIBRARY})
    target_include_directories(_native PRIVATE ${${LIBRARY}_HEADERS})
    target_link_libraries(_native PRIVATE ${${LIBRARY}_FILE})
  else()
    message(STATUS "The headers of lib${name} were not found: see docs/install.md.")
  endif()
endfunction()
link_if_found(deflate libdeflate.h)
link_if_found(webp webp/decode.h)
set_target_properties(_native PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)  # For any other prefix.

# GPU kernels ship as source and are compiled on the machine that runs them.
if(SKBUILD_STATE STREQUAL editable)
  # The checkout becomes a whole package, and the install only puts it on Python's path.
  install(TARGETS _native DESTINATION "${PROJECT_SOURCE_DIR}/rocal")
  file(CREATE_LINK ../csrc "${PROJECT_SOURCE_DIR}/rocal/_kernels" SYMBOLIC)
  file(WRITE "${PROJECT_BINARY_DIR}/rocal.pth" "${PROJECT_SOURCE_DIR}\n")
  install(FILES "${PROJECT_BINARY_DIR}/rocal.pth" DESTINATION .)
else()
  install(TARGETS _native DESTINATION rocal)
  install(DIRECTORY csrc/hip csrc/ops DESTINATION rocal/_kernels)
endif()
