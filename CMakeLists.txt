cmake_minimum_required(VERSION 3.26)
project(orefold LANGUAGES CXX)

set(OREFOLD_CUDA AUTO CACHE STRING "Build the GPU code: ON, OFF, or AUTO for whenever nvcc is found")
set(OREFOLD_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")
option(OREFOLD_TESTS "Build the C++ tests" OFF)
option(OREFOLD_WERROR "Treat warnings as errors" OFF)

# Without this, CMake's default is an unoptimised build.
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(cmake/Compilers.cmake)
include(cmake/Cuda.cmake)

add_subdirectory(src)
if(SKBUILD)
  add_subdirectory(python/bindings)
endif()
if(OREFOLD_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
