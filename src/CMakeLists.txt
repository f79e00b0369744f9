find_package(Threads REQUIRED)

file(GLOB_RECURSE cpu_sources CONFIGURE_DEPENDS *.cpp)
file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS *.cu)
set(cuda_stubs ${cpu_sources})
list(FILTER cuda_stubs INCLUDE REGEX /no_cuda.cpp$)
list(FILTER cpu_sources EXCLUDE REGEX "/(no_cuda|cpu/target).cpp$")
list(FILTER cuda_sources EXCLUDE REGEX "/(product_hopper|row_kernel).cu$")

add_library(orefold STATIC ${cpu_sources})
add_library(orefold::orefold ALIAS orefold)
target_include_directories(orefold PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(orefold PUBLIC cxx_std_20)
target_link_libraries(orefold PRIVATE $<BUILD_LOCAL_INTERFACE:orefold_flags> Threads::Threads)
# Identical bits everywhere depend on no compiler fusing a multiply and an add, in a user's per-row function too.
target_compile_options(orefold PUBLIC
  "$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off>"
  "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;-Xcompiler=-ffp-contract=off;--extended-lambda;--expt-relaxed-constexpr>")

if(OREFOLD_WITH_CUDA)
  target_link_libraries(orefold PRIVATE CUDA::cudart_static)
  target_sources(orefold PRIVATE ${cuda_sources})
  target_compile_options(orefold PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${OREFOLD_BLACKWELL_FLAGS}>")

  # Hopper's matrix instructions exist on no other GPU, so this file has that one architecture in every build.
  add_library(orefold_hopper OBJECT kernels/nearest/product_hopper.cu)
  target_link_libraries(orefold_hopper PRIVATE orefold_flags)
  set_target_properties(orefold_hopper PROPERTIES CUDA_ARCHITECTURES OFF)
  target_compile_options(orefold_hopper PRIVATE -gencode=arch=compute_90a,code=sm_90a --expt-relaxed-constexpr)
  target_sources(orefold PRIVATE $<TARGET_OBJECTS:orefold_hopper>)

  # The kernel of a function that is compiled at run time goes into the library as the text of its PTX.
  add_library(orefold_row_kernel OBJECT jit/row_kernel.cu)
  target_link_libraries(orefold_row_kernel PRIVATE orefold_flags)
  set_target_properties(orefold_row_kernel PROPERTIES CUDA_PTX_COMPILATION ON CUDA_ARCHITECTURES 80-virtual)
  target_compile_options(orefold_row_kernel PRIVATE -rdc=true --expt-relaxed-constexpr)
  add_custom_command(OUTPUT row_kernel.ptx.inc
    COMMAND ${CMAKE_COMMAND} -DINPUT=$<TARGET_OBJECTS:orefold_row_kernel> -DOUTPUT=row_kernel.ptx.inc
      -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
    DEPENDS orefold_row_kernel $<TARGET_OBJECTS:orefold_row_kernel> ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)
  target_sources(orefold PRIVATE row_kernel.ptx.inc)
  set_source_files_properties(jit/cuda_step.cu PROPERTIES
    INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR} SKIP_UNITY_BUILD_INCLUSION ON)
else()
  target_sources(orefold PRIVATE ${cuda_stubs})
endif()

orefold_join_sources(orefold)

# Compiles the CPU's inner loops for one instruction set; the remaining arguments are its flags.
function(orefold_add_cpu_target name)
  add_library(orefold_${name} OBJECT kernels/cpu/target.cpp)
  target_link_libraries(orefold_${name} PRIVATE orefold_flags)
  target_compile_definitions(orefold_${name} PRIVATE OREFOLD_TARGET=${name})
  target_compile_options(orefold_${name} PRIVATE -ffp-contract=off ${ARGN})
  target_sources(orefold PRIVATE $<TARGET_OBJECTS:orefold_${name}>)
endfunction()

orefold_add_cpu_target(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  orefold_add_cpu_target(avx2 -mavx2 -mfma -mbmi -mbmi2)
  orefold_add_cpu_target(avx512 -mavx2 -mfma -mbmi -mbmi2 -mavx512f -mavx512bw -mavx512dq -mavx512vl)
endif()
