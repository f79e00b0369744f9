cmake_minimum_required(VERSION 3.26)
file(STRINGS python/orefold/_info.py version_line REGEX "^VERSION = ")
string(REGEX MATCH "[0-9.]+[0-9]" version "${version_line}")
project(orefold VERSION ${version} LANGUAGES CXX)

set(OREFOLD_CUDA AUTO CACHE STRING "Build the GPU code: ON, OFF, or AUTO for whenever nvcc is found")
set(OREFOLD_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")
option(OREFOLD_TESTS "Build the C++ tests, and offer the benchmarks' target" OFF)
option(OREFOLD_WERROR "Treat warnings as errors" OFF)

# Without this, CMake's default is an unoptimised build.
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(GNUInstallDirs)
include(cmake/Compilers.cmake)
include(cmake/Cuda.cmake)

add_subdirectory(src)
include(cmake/Install.cmake)
if(SKBUILD)
  add_subdirectory(python/bindings)
endif()
if(OREFOLD_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
  add_subdirectory(benchmarks/native EXCLUDE_FROM_ALL)
endif()
