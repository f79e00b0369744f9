// This loop is for Hopper alone. One thread drives the copy engine, and two warp groups multiply straight from shared
// memory.

#include "kernels/nearest/product.cuh"

namespace orefold::gpu::nearest {
namespace {

constexpr int group_threads = 128;
constexpr int group_queries = 64;
constexpr int stage_count = 6;

/// An `mbarrier` in shared memory.
class Barrier {
 public:
  __device__ void open(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals) : "memory");
  }

  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
  }

  /// Arrives, and starts a copy of the chunks. The phase cannot end before the copy does.
  __device__ void arrive_with(Chunk* to, const Chunk* from, int count) {
    const unsigned bytes = count * sizeof(Chunk);
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)), "r"(bytes)
                 : "memory");
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                 :
                 : "r"(shared_address(to)), "l"(from), "r"(bytes), "r"(shared_address(this))
                 : "memory");
  }

  __device__ void wait(unsigned parity) {
    asm volatile(
        "{ .reg .pred over;\n"
        "again: mbarrier.try_wait.parity.shared::cta.b64 over, [%0], %1;\n"
        "@!over bra again; }"
        :
        : "r"(shared_address(this)), "r"(parity)
        : "memory");
  }

 private:
  std::uint64_t state_;
};

/// The global addresses that a stage's chunks came from.
struct StageSources {
  const Chunk* queries;
  const Chunk* references;
};

/// A ring buffer of stages in shared memory, with the barriers that pass them between the copier and the multipliers.
struct alignas(128) RingBuffer {
  TileIterator::Stage stages[stage_count];
  StageSources sources[stage_count];
  Barrier filled[stage_count];
  Barrier emptied[stage_count];
};

/// A position in the ring buffer, and the parity of its barriers' phase.
struct RingPosition {
  int stage = 0;
  unsigned parity = 0;

  __device__ void advance() {
    if (++stage < stage_count) return;
    stage = 0;
    parity ^= 1;
  }
};

/// With few centres or short rows, a stage often holds one side already, and the cache's bandwidth is the limit.
__device__ void fill(Barrier& filled, Chunk* to, const Chunk*& held, const Chunk* wanted, int count) {
  if (held == wanted) return filled.arrive();
  filled.arrive_with(to, wanted, count);
  held = wanted;
}

__device__ void fill_stages(const Tiling& tiling, RingBuffer& ring) {
  for (StageSources& sources : ring.sources) sources = {};
  RingPosition position;
  for (TileIterator iterator(tiling); iterator.has_item(); iterator.advance(), position.advance()) {
    ring.emptied[position.stage].wait(position.parity ^ 1);
    auto& [queries, references] = ring.stages[position.stage];
    Barrier& filled = ring.filled[position.stage];
    StageSources& held = ring.sources[position.stage];
    fill(filled, queries, held.queries, iterator.queries(), iterator.steps() * TileIterator::query_chunks);
    fill(filled, references, held.references, iterator.references(), iterator.steps() * TileIterator::reference_chunks);
  }
}

/// Returns the wgmma descriptor of a step's rows. It has three fields, counted in chunks: the start, the offset of the
/// second chunk, and that of the ninth row.
__device__ std::uint64_t matrix_descriptor(const Chunk* rows, int panel) {
  return (shared_address(rows) & 0x3FFFF) / sizeof(Chunk) | std::uint64_t(panel) << 16 | std::uint64_t{8} << 32;
}

#define OREFOLD_SUMS_4(at) "+f"(sums[at]), "+f"(sums[at + 1]), "+f"(sums[at + 2]), "+f"(sums[at + 3])
#define OREFOLD_SUMS_16(at) OREFOLD_SUMS_4(at), OREFOLD_SUMS_4(at + 4), OREFOLD_SUMS_4(at + 8), OREFOLD_SUMS_4(at + 12)
#define OREFOLD_SUMS_64(at) \
  OREFOLD_SUMS_16(at), OREFOLD_SUMS_16(at + 16), OREFOLD_SUMS_16(at + 32), OREFOLD_SUMS_16(at + 48)

/// Starts multiplying 64 queries by 256 references, for the whole warp group.
__device__ void start_step(const Chunk* queries, const Chunk* references, bool adds, Products& products) {
  auto& sums = products.values;
  asm volatile(
      "{ .reg .pred adds; setp.ne.b32 adds, %130, 0;\n"
      "wgmma.mma_async.sync.aligned.m64n256k16.f32.f16.f16 "
      "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "
      "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, "
      "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, "
      "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, "
      "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, "
      "%80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, "
      "%96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, "
      "%112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127}, "
      "%128, %129, adds, 1, 1, 0, 0; }"
      : OREFOLD_SUMS_64(0), OREFOLD_SUMS_64(64)
      : "l"(matrix_descriptor(queries, query_panel)), "l"(matrix_descriptor(references, reference_panel)),
        "r"(int{adds}));
}

/// The steps overlap only if no branch lies between them.
template <int steps>
__device__ void start_stage(const TileIterator::Stage& stage, int group, bool adds, Products& products) {
  static_assert(TileIterator::stage_steps == 3);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
  for (int step = 0; step < steps; ++step) {
    start_step(stage.queries + step * TileIterator::query_chunks + group * group_queries,
               stage.references + step * TileIterator::reference_chunks, adds || step > 0, products);
  }
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/// Waits for all but this many stages.
template <int pending>
__device__ void wait_for_steps() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(pending) : "memory");
}

/// Keeps the compiler from moving any use of the sums across this point.
__device__ void fence_products(Products& products) {
  auto& sums = products.values;
  asm volatile("" : OREFOLD_SUMS_64(0), OREFOLD_SUMS_64(64)::"memory");
}

__device__ void multiply_tile(RingBuffer& ring, RingPosition& position, int group, TileIterator& iterator,
                              Products& products) {
  const auto release = [&](int stage) {
    if (stage >= 0 && lane() == 0) ring.emptied[stage].arrive();
  };
  int in_use = -1;
  fence_products(products);
  do {
    ring.filled[position.stage].wait(position.parity);
    __syncwarp();
    const TileIterator::Stage& stage = ring.stages[position.stage];
    const bool adds = !iterator.starts_tile();
    if (iterator.steps() == 3) {
      start_stage<3>(stage, group, adds, products);
    } else if (iterator.steps() == 2) {
      start_stage<2>(stage, group, adds, products);
    } else {
      start_stage<1>(stage, group, adds, products);
    }
    wait_for_steps<1>();
    release(in_use);
    in_use = position.stage;
    position.advance();
  } while (iterator.next_stage());
  wait_for_steps<0>();
  fence_products(products);
  release(in_use);
}

template <class Epilogue>
__global__ void __launch_bounds__(product_threads + group_threads, 1)
    multiply_by_groups(const __grid_constant__ Tiling tiling, const __grid_constant__ Epilogue epilogue) {
  extern __shared__ RingBuffer rings[];
  RingBuffer& ring = rings[0];
  if (threadIdx.x < stage_count) {
    ring.filled[threadIdx.x].open(2);
    ring.emptied[threadIdx.x].open(product_threads / warp_size);
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }
  __syncthreads();
  // The shuffle tells the compiler that a whole warp has the same value.
  const int group = __shfl_sync(all_lanes, static_cast<int>(threadIdx.x) / group_threads, 0);
  if (group == product_threads / group_threads) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (threadIdx.x == product_threads) fill_stages(tiling, ring);
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    RingPosition position;
    for_each_tile(tiling, epilogue, static_cast<int>(threadIdx.x), [&](TileIterator& iterator, Products& products) {
      multiply_tile(ring, position, group, iterator, products);
    });
  }
}

}  // namespace

template <class Epilogue>
void multiply_on_hopper(const Tiling& tiling, const Epilogue& epilogue) {
  launch(multiply_by_groups<Epilogue>, {tiling.items(), product_threads + group_threads, sizeof(RingBuffer)}, tiling,
         epilogue);
}

template void multiply_on_hopper(const Tiling&, const MarkCandidates&);
template void multiply_on_hopper(const Tiling&, const FindTopTwo&);

}  // namespace orefold::gpu::nearest
