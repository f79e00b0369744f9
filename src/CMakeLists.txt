find_package(Threads REQUIRED)

add_library(orefold STATIC
  core/allotment.cpp
  core/archive.cpp
  core/checksum.cpp
  core/context.cpp
  core/durable_file.cpp
  core/files.cpp
  core/machine.cpp
  core/memory.cpp
  core/ranks.cpp
  core/technique.cpp
  core/thread_pool.cpp
  core/together.cpp
  kernels/box_tree.cpp
  kernels/centre_groups.cpp
  kernels/centre_search.cpp
  kernels/cholesky.cpp
  kernels/coarse_search.cpp
  kernels/cpu/dispatch.cpp
  kernels/filter_tables.cpp
  kernels/kd_tree.cpp
  kernels/keyed/cpu_blocks.cpp
  kernels/keyed/cpu_sort.cpp
  kernels/keyed/cpu_vectors.cpp
  kernels/query_scan.cpp
  data/arrow_batch.cpp
  data/arrow_export.cpp
  data/arrow_stream.cpp
  data/baskets/item_coder.cpp
  data/baskets/key_column.cpp
  data/baskets/reader.cpp
  data/baskets/recoding.cpp
  data/baskets/store.cpp
  data/baskets/transactions.cpp
  data/baskets/vocabulary.cpp
  data/batch_windows.cpp
  data/column_file.cpp
  data/encoding.cpp
  data/interner.cpp
  data/npy.cpp
  data/source.cpp
  data/sparse_source.cpp
  data/spool.cpp
  data/stream_source.cpp
  data/table.cpp
  data/table_source.cpp
  data/text_scan.cpp
  reduce/copies.cpp
  reduce/exact_sums.cpp
  reduce/exact_vector.cpp
  reduce/locking.cpp
  reduce/operation_group.cpp
  reduce/operations.cpp
  reduce/planner.cpp
  reduce/reduction.cpp
  reduce/sharing.cpp
  reduce/sum_group.cpp
  reduce/top_group.cpp
  reduce/top_lists.cpp
  reduce/top_rows.cpp
  engine/class_sums.cpp
  engine/class_sums_cpu.cpp
  engine/collector.cpp
  engine/cpu_pass.cpp
  engine/cpu_shard.cpp
  engine/features.cpp
  engine/keyed/dense.cpp
  engine/keyed/reduce_by_key.cpp
  engine/keyed/round.cpp
  engine/keyed/workspace.cpp
  engine/label_codes.cpp
  engine/open_data.cpp
  engine/open_dataset.cpp
  engine/outline.cpp
  engine/placement.cpp
  engine/rank_dataset.cpp
  engine/shard.cpp
  engine/shard_set.cpp
  engine/sink.cpp
  engine/survey.cpp
  engine/team.cpp
  engine/user_gpu_step.cpp
  engine/user_pass.cpp
  mining/catalogue.cpp
  mining/classes/api.cpp
  mining/classes/distributions.cpp
  mining/classes/posterior.cpp
  mining/classes/tile_sums.cpp
  mining/bayes/api.cpp
  mining/bayes/driver.cpp
  mining/itemsets/api.cpp
  mining/itemsets/apriori.cpp
  mining/itemsets/arrow.cpp
  mining/itemsets/candidates.cpp
  mining/itemsets/cpu_pairs.cpp
  mining/itemsets/cpu_support.cpp
  mining/itemsets/driver.cpp
  mining/itemsets/eclat.cpp
  mining/itemsets/forks.cpp
  mining/itemsets/harvest.cpp
  mining/itemsets/job.cpp
  mining/itemsets/level.cpp
  mining/itemsets/pairs.cpp
  mining/itemsets/prefix_tree.cpp
  mining/itemsets/rules.cpp
  mining/itemsets/search_bitmaps.cpp
  mining/itemsets/search_lists.cpp
  mining/itemsets/searcher.cpp
  mining/kmeans/api.cpp
  mining/kmeans/centres.cpp
  mining/kmeans/cpu_labeller.cpp
  mining/kmeans/cpu_seeding.cpp
  mining/kmeans/cpu_steps.cpp
  mining/kmeans/drift.cpp
  mining/kmeans/driver.cpp
  mining/kmeans/greedy.cpp
  mining/kmeans/lloyd.cpp
  mining/kmeans/seeding.cpp
  mining/latent/cpu_step.cpp
  mining/latent/driver.cpp
  mining/latent/start.cpp
  mining/mixture/api.cpp
  mining/mixture/cpu_step.cpp
  mining/mixture/driver.cpp
  mining/mixture/gaussians.cpp
  mining/mixture/iteration.cpp
  mining/mlp/api.cpp
  mining/mlp/batches.cpp
  mining/mlp/cpu_backend.cpp
  mining/mlp/driver.cpp
  mining/mlp/engine.cpp
  mining/mlp/lbfgs.cpp
  mining/mlp/records.cpp
  mining/mlp/shape.cpp
  mining/mlp/steps.cpp
  mining/neighbors/api.cpp
  mining/neighbors/cpu_steps.cpp
  mining/neighbors/driver.cpp
  mining/neighbors/references.cpp
  mining/tree/api.cpp
  mining/tree/contest.cpp
  mining/tree/count_plan.cpp
  mining/tree/cpu_counts.cpp
  mining/tree/cpu_rows.cpp
  mining/tree/cpu_steps.cpp
  mining/tree/driver.cpp
  mining/tree/growth.cpp
  mining/tree/judge.cpp
  mining/tree/levels.cpp
  mining/tree/list_search.cpp
  mining/tree/marks.cpp
  mining/tree/model.cpp
  mining/tree/piles.cpp
  mining/tree/pruning.cpp
  mining/tree/reading.cpp
  mining/tree/resident.cpp
  mining/tree/sorted_lists.cpp
  mining/tree/subsets.cpp
  cube/arrow_export.cpp
  cube/build.cpp
  cube/calendar.cpp
  cube/cube.cpp
  cube/cuboid.cpp
  cube/cursor.cpp
  cube/dictionary.cpp
  cube/execute.cpp
  cube/facts.cpp
  cube/formats.cpp
  cube/input.cpp
  cube/lookups.cpp
  cube/partial.cpp
  cube/plan.cpp
  cube/result.cpp
  cube/rollups.cpp
  cube/rows.cpp
  cube/schema.cpp
  cube/segment.cpp
  cube/snapshot.cpp
  cube/statistics.cpp
  cube/store.cpp
  cube/types.cpp
  cube/sql/expression.cpp
  cube/sql/expression_parser.cpp
  cube/sql/grain.cpp
  cube/sql/query.cpp
  cube/sql/statement_parser.cpp
  cube/sql/tokens.cpp
  cube/sql/typing.cpp
  cluster/remote_dataset.cpp
  testing/scattered_dataset.cpp)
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
  target_sources(orefold PRIVATE
    core/gpu.cu
    core/transfer.cu
    kernels/cuda/centres.cu
    kernels/keyed/gpu_primitives.cu
    kernels/keyed/gpu_stage.cu
    kernels/keyed/gpu_vectors.cu
    kernels/nearest/direct.cu
    kernels/nearest/product_ampere.cu
    kernels/nearest/search.cu
    kernels/nearest/settle.cu
    kernels/nearest/sketch.cu
    data/encoding.cu
    reduce/device_sums.cu
    reduce/device_top_rows.cu
    engine/class_sums.cu
    engine/cuda_shard.cu
    engine/gpu_feed.cu
    engine/survey.cu
    mining/classes/posterior.cu
    mining/classes/tile_sums.cu
    mining/itemsets/cuda_pairs.cu
    mining/itemsets/cuda_support.cu
    mining/itemsets/gpu_baskets.cu
    mining/kmeans/cuda_labeller.cu
    mining/kmeans/cuda_lloyd.cu
    mining/kmeans/cuda_seeding.cu
    mining/kmeans/cuda_steps.cu
    mining/kmeans/label_double.cu
    mining/kmeans/label_float.cu
    mining/kmeans/wide_labeller.cu
    mining/latent/cuda_step.cu
    mining/mixture/cuda_step.cu
    mining/mlp/cuda_backend.cu
    mining/mlp/cuda_records.cu
    mining/neighbors/cuda_steps.cu
    mining/tree/cuda_steps.cu
    mining/tree/gpu_growth.cu
    mining/tree/gpu_lists.cu
    mining/tree/gpu_search.cu)

  # Hopper's matrix instructions exist on no other GPU, so this file has that one architecture in every build.
  add_library(orefold_hopper OBJECT kernels/nearest/product_hopper.cu)
  target_link_libraries(orefold_hopper PRIVATE orefold_flags)
  set_target_properties(orefold_hopper PROPERTIES CUDA_ARCHITECTURES OFF)
  target_compile_options(orefold_hopper PRIVATE -gencode=arch=compute_90a,code=sm_90a --expt-relaxed-constexpr)
  target_sources(orefold PRIVATE $<TARGET_OBJECTS:orefold_hopper>)
else()
  target_sources(orefold PRIVATE no_cuda.cpp)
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
  orefold_add_cpu_target(avx512 -mavx2 -mfma -mbmi -mbmi2 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
endif()
