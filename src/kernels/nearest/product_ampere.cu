// This loop serves every GPU but Hopper. Each warp multiplies for itself, while all threads copy the next stage.

#include <cuda_pipeline_primitives.h>

#include "kernels/nearest/product.cuh"

namespace orefold::gpu::nearest {
namespace {

constexpr int stage_count = 2;

__device__ void copy_chunks(Chunk* to, const Chunk* from, int count) {
  for (int chunk = threadIdx.x; chunk < count; chunk += product_threads) {
    __pipeline_memcpy_async(to + chunk, from + chunk, sizeof(Chunk));
  }
}

__device__ void fetch(TileIterator& ahead, TileIterator::Stage& stage) {
  if (!ahead.has_item()) return;
  copy_chunks(stage.queries, ahead.queries(), ahead.steps() * TileIterator::query_chunks);
  copy_chunks(stage.references, ahead.references(), ahead.steps() * TileIterator::reference_chunks);
  __pipeline_commit();
  ahead.advance();
}

/// Loads four matrices of 8 x 8 halves. Each lane names one of their rows.
__device__ uint4 load_matrices(const Chunk* row) {
  uint4 matrices;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(matrices.x), "=r"(matrices.y), "=r"(matrices.z), "=r"(matrices.w)
               : "r"(shared_address(row))
               : "memory");
  return matrices;
}

/// Multiplies 16 queries by 8 references, and adds the products to `sums`.
__device__ void add_products(float* sums, const uint4& queries, unsigned first_chunk, unsigned second_chunk) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(queries.x), "r"(queries.y), "r"(queries.z), "r"(queries.w), "r"(first_chunk), "r"(second_chunk));
}

__device__ void multiply_step(const Chunk* queries, const Chunk* references, Products& products) {
  const uint4 own = load_matrices(queries + lane() / 16 * query_panel + threadIdx.x / warp_size * 16 + lane() % 16);
  const Chunk* rows = references + lane() / 8 % 2 * reference_panel + lane() / 16 * 8 + lane() % 8;
#pragma unroll
  for (int first = 0; first < reference_panel; first += 16) {
    const uint4 others = load_matrices(rows + first);
    add_products(products.values + first / 2, own, others.x, others.y);
    add_products(products.values + first / 2 + 4, own, others.z, others.w);
  }
}

template <class Epilogue>
__global__ void __launch_bounds__(product_threads, 1)
    multiply_by_warps(const __grid_constant__ Tiling tiling, const __grid_constant__ Epilogue epilogue) {
  extern __shared__ TileIterator::Stage stages[];
  TileIterator ahead(tiling);
  int current = 0;
  fetch(ahead, stages[current]);
  for_each_tile(tiling, epilogue, static_cast<int>(threadIdx.x), [&](TileIterator& iterator, Products& products) {
    products = {};
    do {
      __pipeline_wait_prior(0);
      __syncthreads();
      const TileIterator::Stage& stage = stages[current];
      current = (current + 1) % stage_count;
      fetch(ahead, stages[current]);
#pragma unroll 1
      for (int step = 0; step < iterator.steps(); ++step) {
        multiply_step(stage.queries + step * TileIterator::query_chunks,
                      stage.references + step * TileIterator::reference_chunks, products);
      }
    } while (iterator.next_stage());
  });
}

}  // namespace

template <class Epilogue>
void multiply_on_ampere(const Tiling& tiling, const Epilogue& epilogue) {
  const Grid grid{tiling.items(), product_threads, stage_count * sizeof(TileIterator::Stage)};
  launch(multiply_by_warps<Epilogue>, grid, tiling, epilogue);
}

template void multiply_on_ampere(const Tiling&, const MarkCandidates&);
template void multiply_on_ampere(const Tiling&, const FindTopTwo&);

}  // namespace orefold::gpu::nearest
