# The system's GoogleTest if there is one. Only a build with tests ever downloads anything.
include(FetchContent)
set(INSTALL_GTEST OFF)
set(BUILD_GMOCK OFF)
FetchContent_Declare(googletest
  URL https://github.com/google/googletest/archive/refs/tags/v1.15.2.tar.gz
  SYSTEM
  FIND_PACKAGE_ARGS NAMES GTest)
FetchContent_MakeAvailable(googletest)

add_executable(orefold_tests
  archive_test.cpp
  classes_test.cpp
  cube_test.cpp
  engine_test.cpp
  exact_sums_test.cpp
  itemsets_test.cpp
  kmeans_test.cpp
  machine_test.cpp
  mlp_test.cpp
  neighbors_test.cpp
  planner_test.cpp
  random_test.cpp
  ranks_test.cpp
  reduce_by_key_test.cpp
  reduce_test.cpp
  sharing_test.cpp
  sources_test.cpp
  thread_pool_test.cpp
  tree_test.cpp
  vectors_test.cpp)
target_link_libraries(orefold_tests PRIVATE orefold orefold_flags GTest::gtest_main)
orefold_join_sources(orefold_tests)

if(OREFOLD_WITH_CUDA)
  set_source_files_properties(reduce_test.cpp PROPERTIES LANGUAGE CUDA)
  target_sources(orefold_tests PRIVATE sketch_test.cu)
endif()

include(GoogleTest)
gtest_discover_tests(orefold_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)

# Each public header must compile alone, with nothing from src/.
file(GLOB public_headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/orefold/*.hpp)
list(FILTER public_headers EXCLUDE REGEX /mpi.hpp$)  # It needs MPI, and examples/cpp/ranks.cpp compiles it.
add_library(orefold_headers OBJECT)
target_include_directories(orefold_headers PRIVATE ${PROJECT_SOURCE_DIR}/include)
foreach(header IN LISTS public_headers)
  cmake_path(GET header STEM name)
  file(CONFIGURE OUTPUT headers/${name}.cpp CONTENT "#include <orefold/${name}.hpp>\n")
  target_sources(orefold_headers PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/headers/${name}.cpp)
endforeach()
