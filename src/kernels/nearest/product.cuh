#pragma once

// The tensor cores multiply two sketches. The product never leaves the registers: an epilogue, MarkCandidates or
// FindTopTwo, reduces it there. product_hopper.cu and product_ampere.cu each supply the loop that multiplies.

#include <climits>

#include "kernels/nearest/sketch.cuh"

namespace orefold::gpu::nearest {

/// A thread's part of a tile: two queries, eight apart, and 64 adjacent references.
struct Products {
  static constexpr int references = 64;
  float values[2 * references];

  __device__ float of(int query, int reference) const { return values[reference / 2 * 4 + query * 2 + reference % 2]; }
};

/// The division of a product into items. A thread block takes one item at a time: a panel of queries, and a span of
/// panels of references.
struct Tiling {
  SketchView queries;
  SketchView references;
  int query_panels;
  int first_panel;
  int last_panel;
  int span_panels;

  __host__ __device__ int spans() const { return (last_panel - first_panel + span_panels - 1) / span_panels; }
  __host__ __device__ Index items() const { return Index{query_panels} * spans(); }
};

/// An iterator over a thread block's items, their tiles, and the stages in which a tile's columns are loaded.
class TileIterator {
 public:
  static constexpr int stage_steps = 3;
  static constexpr int query_chunks = step_chunks * query_panel;  ///< These two are for one step.
  static constexpr int reference_chunks = step_chunks * reference_panel;

  struct Stage {
    Chunk queries[stage_steps * query_chunks];
    Chunk references[stage_steps * reference_chunks];
  };

  __device__ explicit TileIterator(const Tiling& tiling) : tiling_(tiling) { start(blockIdx.x); }

  __device__ bool has_item() const { return item_ < tiling_.items(); }
  __device__ int first_query() const { return query_panel_ * query_panel; }
  __device__ int span() const { return span_; }
  __device__ int panel() const { return panel_; }
  __device__ bool starts_tile() const { return step_ == 0; }
  __device__ int steps() const { return min(stage_steps, tiling_.queries.steps - step_); }

  __device__ const Chunk* queries() const { return tiling_.queries.chunks + steps_before(query_panel_) * query_chunks; }
  __device__ const Chunk* references() const {
    return tiling_.references.chunks + steps_before(panel_) * reference_chunks;
  }

  /// These two return false at the end of the tile, and of the item.
  __device__ bool next_stage() {
    step_ = step_ + stage_steps < tiling_.queries.steps ? step_ + stage_steps : 0;
    return step_ > 0;
  }
  __device__ bool next_tile() { return ++panel_ < end_panel_; }
  __device__ void next_item() { start(item_ + gridDim.x); }

  __device__ void advance() {
    if (!next_stage() && !next_tile()) next_item();
  }

 private:
  __device__ Index steps_before(int panel) const { return Index{panel} * tiling_.queries.steps + step_; }

  /// The smaller side varies fastest, so that it stays in the cache and the other is read from memory once.
  __device__ void start(unsigned item) {
    item_ = item;
    const unsigned spans = tiling_.spans();
    const unsigned panels = tiling_.query_panels;
    const bool few_queries = tiling_.query_panels < 2 * (tiling_.last_panel - tiling_.first_panel);
    query_panel_ = static_cast<int>(few_queries ? item % panels : item / spans);
    span_ = static_cast<int>(few_queries ? item / panels : item % spans);
    panel_ = tiling_.first_panel + span_ * tiling_.span_panels;
    end_panel_ = min(panel_ + tiling_.span_panels, tiling_.last_panel);
  }

  const Tiling& tiling_;
  unsigned item_ = 0;
  int query_panel_ = 0;
  int span_ = 0;
  int panel_ = 0;
  int end_panel_ = 0;
  int step_ = 0;
};

/// This many threads of a block multiply. Each warp has 16 queries.
inline constexpr int product_threads = 256;

__device__ inline int first_query_of(const TileIterator& iterator, int thread) {
  return iterator.first_query() + thread / warp_size * 16 + lane() / quad;
}

using MaskWord = unsigned long long;

/// A bit for each pair, as [query][word]. Bit 0 of a query is for the position that starts the first panel.
struct CandidateMask {
  MaskWord* words;
  int stride;
};

/// An epilogue that marks the pairs that may be no farther apart than the query's ceiling.
struct MarkCandidates {
  CandidateMask mask;
  const double* ceilings;  ///< They are squared distances, in the rows' own units.
  int queries;
  double scale;

  class Thread {
   public:
    __device__ Thread(const MarkCandidates& job, int first_query) : job_(job), first_query_(first_query) {
#pragma unroll
      for (int query = 0; query < 2; ++query) {
        const double half = job.ceilings[min(first_query + 8 * query, job.queries - 1)] * job.scale * job.scale / 2;
        // The limit lies above the ceiling, and below the infinite product of an absent row.
        limits_[query] = fminf(static_cast<float>(half) * (1 + 0x1p-20F) + 0x1p-30F, 0x1p120F);
      }
    }

    __device__ void take(const Products& products, int panel, int first_panel) {
#pragma unroll
      for (int query = 0; query < 2; ++query) {
        unsigned halves[2] = {};
#pragma unroll
        for (int reference = Products::references - 1; reference >= 0; --reference) {
          const unsigned excess = __float_as_uint(products.of(query, reference) - limits_[query]);
          halves[reference / 32] = __funnelshift_l(excess, halves[reference / 32], 1);
        }
        const Index own = first_query_ + 8 * query;
        const int word = (panel - first_panel) * quad + lane_in_quad();
        if (own < job_.queries) job_.mask.words[own * job_.mask.stride + word] = MaskWord{halves[1]} << 32 | halves[0];
      }
    }

    __device__ void finish(int /*span*/) {}

   private:
    const MarkCandidates& job_;
    int first_query_;
    float limits_[2];
  };
};

/// The two lowest products, as their bits, which compare as integers, and the position of the lowest. Negative ones are
/// out of order among themselves, but all of them only say that a distance is at least zero.
struct TopTwoProducts {
  int best = INT_MAX;
  int second = INT_MAX;
  int position = 0;

  __device__ void update(int product, int at) {
    position = product < best ? at : position;
    second = min(second, max(best, product));
    best = min(best, product);
  }

  __device__ void update(const TopTwoProducts& other) {
    update(other.best, other.position);
    second = min(second, other.second);
  }
};

/// An epilogue that finds each query's two lowest products in each span.
///
/// Ranking every product would take five instructions. Instead they lie in a table of 16 columns, and only the minima
/// of its rows and columns are ranked: the best is where the best row and column cross, and any other lies outside one
/// of them. If the top two tie, these may cross at a third product. Then only the position's row of the table is right.
struct FindTopTwo {
  static constexpr int width = 16;

  TopTwoProducts* top_two;  ///< [span][query]
  int queries;

  class Thread {
   public:
    __device__ Thread(const FindTopTwo& job, int first_query) : job_(job), first_query_(first_query) {
#pragma unroll
      for (int item = 0; item < 2 * width; ++item) columns_[item / width][item % width] = INT_MAX;
    }

    __device__ void take(const Products& products, int panel, int /*first_panel*/) {
      const int first = panel * reference_panel + lane_in_quad() * Products::references;
#pragma unroll
      for (int query = 0; query < 2; ++query) {
        const auto bits = [&](int reference) { return __float_as_int(products.of(query, reference)); };
#pragma unroll
        for (int start = 0; start < Products::references; start += width) {
          int least = min(bits(start), bits(start + 1));
#pragma unroll
          for (int at = start + 2; at < start + width; at += 2) least = __vimin3_s32(least, bits(at), bits(at + 1));
          rows_[query].update(least, first + start);
        }
#pragma unroll
        for (int column = 0; column < width; ++column) {
          int& least = columns_[query][column];
          least = __vimin3_s32(least, bits(column), bits(column + width));
          least = __vimin3_s32(least, bits(column + 2 * width), bits(column + 3 * width));
        }
      }
    }

    __device__ void finish(int span) {
#pragma unroll
      for (int query = 0; query < 2; ++query) {
        TopTwoProducts across;
#pragma unroll
        for (int column = 0; column < width; ++column) across.update(columns_[query][column], column);
        TopTwoProducts own{across.best, min(across.second, rows_[query].second),
                           rows_[query].position + across.position};
#pragma unroll
        for (int step = 1; step < quad; step *= 2) {
          own.update({__shfl_xor_sync(all_lanes, own.best, step), __shfl_xor_sync(all_lanes, own.second, step),
                      __shfl_xor_sync(all_lanes, own.position, step)});
        }
        const int row = first_query_ + 8 * query;
        if (lane_in_quad() == 0 && row < job_.queries) job_.top_two[Index{span} * job_.queries + row] = own;
      }
    }

   private:
    const FindTopTwo& job_;
    int first_query_;
    TopTwoProducts rows_[2];
    int columns_[2][width];
  };
};

/// Calls `multiply(iterator, products)` for each of the block's tiles, and gives the products to the epilogue.
/// `multiply` takes the iterator through the tile's stages.
template <class Epilogue, class Multiply>
__device__ void for_each_tile(const Tiling& tiling, const Epilogue& epilogue, int thread, Multiply multiply) {
  Products products{};
  for (TileIterator iterator(tiling); iterator.has_item(); iterator.next_item()) {
    typename Epilogue::Thread own(epilogue, first_query_of(iterator, thread));
    do {
      multiply(iterator, products);
      own.take(products, iterator.panel(), tiling.first_panel);
    } while (iterator.next_tile());
    own.finish(iterator.span());
  }
}

__device__ inline unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

template <class Epilogue>
void multiply_on_hopper(const Tiling& tiling, const Epilogue& epilogue);

template <class Epilogue>
void multiply_on_ampere(const Tiling& tiling, const Epilogue& epilogue);

/// Queues the product, with the best instructions that the current GPU has.
template <class Epilogue>
void multiply(const Tiling& tiling, const Epilogue& epilogue) {
  if (has_hopper_instructions()) return multiply_on_hopper(tiling, epilogue);
  multiply_on_ampere(tiling, epilogue);
}

}  // namespace orefold::gpu::nearest
