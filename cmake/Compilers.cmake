set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_program(OREFOLD_CCACHE ccache)
if(OREFOLD_CCACHE)
  # With relative paths, another copy of the sources finds the same objects.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${OREFOLD_CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${OREFOLD_CCACHE})
endif()

if(OREFOLD_SANITIZE)
  add_compile_options(-fsanitize=${OREFOLD_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${OREFOLD_SANITIZE})
endif()

# The flags of Orefold's own code.
add_library(orefold_flags INTERFACE)
target_include_directories(orefold_flags INTERFACE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_compile_options(orefold_flags INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-fno-math-errno;-fno-trapping-math;-Wall;-Wextra;-Wno-psabi>"
  "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wall>"
  "$<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:${OREFOLD_WERROR}>>:-Werror>")

function(orefold_join_sources target)
  if(OREFOLD_JOIN_SOURCES)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 16)
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-Wno-subobject-linkage>)
  endif()
endfunction()
