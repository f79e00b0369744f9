find_package(Threads REQUIRED)

add_library(orefold STATIC
  core/archive.cpp
  core/checksum.cpp
  core/context.cpp
  core/machine.cpp
  core/memory.cpp
  core/thread_pool.cpp
  kernels/box_tree.cpp
  kernels/centre_groups.cpp
  kernels/centre_search.cpp
  kernels/coarse_search.cpp
  kernels/cpu/dispatch.cpp
  kernels/filter_tables.cpp
  data/encoding.cpp
  data/table.cpp
  reduce/exact_sums.cpp
  reduce/exact_vector.cpp
  reduce/reduction.cpp
  reduce/top_rows.cpp
  engine/cpu_shard.cpp
  engine/features.cpp
  engine/moments.cpp
  engine/shard.cpp
  engine/sink.cpp
  engine/survey.cpp
  mining/catalogue.cpp
  mining/kmeans/api.cpp
  mining/kmeans/cpu_labeller.cpp
  mining/kmeans/cpu_seeding.cpp
  mining/kmeans/cpu_steps.cpp
  mining/kmeans/drift.cpp
  mining/kmeans/driver.cpp
  mining/kmeans/greedy.cpp
  mining/kmeans/lloyd.cpp
  mining/kmeans/seeding.cpp
  testing/scattered_dataset.cpp)
add_library(orefold::orefold ALIAS orefold)
target_include_directories(orefold PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_compile_features(orefold PUBLIC cxx_std_20)
target_link_libraries(orefold PRIVATE orefold_flags Threads::Threads)

if(OREFOLD_WITH_CUDA)
  target_sources(orefold PRIVATE
    core/gpu.cu
    core/transfer.cu
    kernels/cuda/centres.cu
    data/encoding.cu
    reduce/device_sums.cu
    reduce/device_top_rows.cu
    engine/cuda_shard.cu
    engine/moments.cu
    engine/survey.cu
    mining/kmeans/cuda_labeller.cu
    mining/kmeans/cuda_seeding.cu
    mining/kmeans/cuda_steps.cu
    mining/kmeans/label_double.cu
    mining/kmeans/label_float.cu)
else()
  target_sources(orefold PRIVATE no_cuda.cpp)
endif()

# Compiles the CPU's inner loops for one instruction set; the remaining arguments are its flags.
function(orefold_add_cpu_target name)
  add_library(orefold_${name} OBJECT kernels/cpu/target.cpp)
  target_link_libraries(orefold_${name} PRIVATE orefold_flags)
  target_compile_definitions(orefold_${name} PRIVATE OREFOLD_TARGET=${name})
  target_compile_options(orefold_${name} PRIVATE ${ARGN})
  target_sources(orefold PRIVATE $<TARGET_OBJECTS:orefold_${name}>)
endfunction()

orefold_add_cpu_target(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  orefold_add_cpu_target(avx2 -mavx2 -mfma)
  orefold_add_cpu_target(avx512 -mavx2 -mfma -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
endif()
