# The system's GoogleTest if there is one. Only a build with tests ever downloads anything.
include(FetchContent)
set(INSTALL_GTEST OFF)
set(BUILD_GMOCK OFF)
FetchContent_Declare(googletest
  URL https://github.com/google/googletest/archive/refs/tags/v1.15.2.tar.gz
  SYSTEM
  FIND_PACKAGE_ARGS NAMES GTest)
FetchContent_MakeAvailable(googletest)

file(GLOB_RECURSE tests CONFIGURE_DEPENDS *_test.cpp)
add_executable(orefold_tests ${tests})
target_include_directories(orefold_tests PRIVATE .)
# The code under test is in the library, and optimising the tests further takes longer than it saves.
target_compile_options(orefold_tests PRIVATE $<$<AND:$<CONFIG:Release>,$<COMPILE_LANGUAGE:CXX>>:-O1>)
target_link_libraries(orefold_tests PRIVATE orefold orefold_flags GTest::gtest_main)
orefold_join_sources(orefold_tests)

if(OREFOLD_WITH_CUDA)
  set_source_files_properties(engine/row_model_test.cpp reduce/reduce_test.cpp PROPERTIES LANGUAGE CUDA)
  target_sources(orefold_tests PRIVATE kernels/sketch_test.cu)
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
