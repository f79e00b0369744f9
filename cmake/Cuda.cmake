# Sets OREFOLD_WITH_CUDA, and enables the language if it is true.
set(OREFOLD_WITH_CUDA OFF)

if(OREFOLD_CUDA STREQUAL "AUTO")
  include(CheckLanguage)
  check_language(CUDA)
  if(NOT CMAKE_CUDA_COMPILER)
    message(STATUS "Orefold: found no working nvcc, so building for the CPU only")
    return()
  endif()
elseif(NOT OREFOLD_CUDA)
  return()
endif()

# The compiler is identified without an architecture, because an old one would fail on ours before it told its version.
set(chooses_architectures OFF)
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(chooses_architectures ON)
  set(CMAKE_CUDA_ARCHITECTURES OFF)
endif()
enable_language(CUDA)

if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12)
  if(NOT OREFOLD_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR "Orefold needs CUDA 12 or later, not ${CMAKE_CUDA_COMPILER_VERSION}")
  endif()
  message(WARNING "Orefold: nvcc is older than CUDA 12, so building for the CPU only")
  return()
endif()

if(chooses_architectures)
  # These give machine code for Ampere (which Ada also runs) and Hopper, and PTX for the driver to compile on later GPUs.
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90)
  # Blackwell's machine code is assembled from that same PTX, so that no source is compiled again.
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.8)
    set(OREFOLD_BLACKWELL_FLAGS -gencode=arch=compute_90,code=sm_100 -gencode=arch=compute_90,code=sm_120)
  endif()
endif()

find_package(CUDAToolkit REQUIRED)
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
# The static runtime lets the same build start on a machine that has no driver.
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
set(OREFOLD_WITH_CUDA ON)
