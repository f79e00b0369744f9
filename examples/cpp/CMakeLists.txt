# A project of its own, which uses an installed Orefold:
#   cmake -S examples/cpp -B build/examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build/examples
cmake_minimum_required(VERSION 3.26)
project(orefold_examples LANGUAGES CXX)

find_package(orefold REQUIRED)

set(examples custom_operation histogram kmeans)
foreach(name IN LISTS examples)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE orefold::orefold)
endforeach()

# The library has the cube's GPU code, so this one never needs nvcc.
add_executable(cube cube.cpp)
target_link_libraries(cube PRIVATE orefold::orefold)

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI COMPONENTS CXX)
if(MPI_FOUND)
  add_executable(ranks ranks.cpp)
  target_link_libraries(ranks PRIVATE orefold::orefold MPI::MPI_CXX)
endif()

# Compiled by nvcc, the others run on a GPU too.
option(WITH_CUDA "Compile the examples with nvcc" ${orefold_WITH_CUDA})
if(WITH_CUDA)
  enable_language(CUDA)
  list(TRANSFORM examples APPEND .cpp OUTPUT_VARIABLE sources)
  set_source_files_properties(${sources} PROPERTIES LANGUAGE CUDA)
endif()
