find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS ${sources})
# The one binding with a loop over values. The others are compiled for size.
set_source_files_properties(lists.cpp PROPERTIES COMPILE_OPTIONS -O2 SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(_core PRIVATE orefold orefold_flags)
orefold_join_sources(_core)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # Our copy of the CUDA runtime must not mix with another library's.
  target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)
endif()
install(TARGETS _core LIBRARY DESTINATION orefold COMPONENT python)

nanobind_add_stub(_core_stub MODULE _core OUTPUT _core.pyi PYTHON_PATH $<TARGET_FILE_DIR:_core> DEPENDS _core)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_core.pyi DESTINATION orefold COMPONENT python)
