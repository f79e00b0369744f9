// The GPU's scans for any metric and for sparse rows. Kernels measure pairs in float64, and send the host those that
// lie under their queries' ceilings.

#include "kernels/cuda/product_table.cuh"
#include "mining/neighbors/scans.hpp"
#include "mining/neighbors/sparse_screen.hpp"

namespace orefold::neighbors {
namespace {

/// Where a kernel puts the pairs that it finds. It counts those that do not fit too.
struct PairOutput {
  const double* ceilings;
  RowLists::Entry* entries;
  Index* count;
  Index capacity;

  __device__ void offer(Index query, double key, Index row) const {
    if (!(key <= ceilings[query])) return;
    if (const Index at = gpu::count_up(count); at < capacity) entries[at] = {query, {key, row}};
  }
};

constexpr int pair_side = 16;  // A thread block is a square, and each thread has two queries and four rows.
constexpr int pair_tile_queries = 2 * pair_side;
constexpr int pair_tile_rows = 4 * pair_side;
constexpr int pair_tile_columns = 16;

__device__ double value_at(const Matrix& rows, Index row, Index column) {
  if (row >= rows.rows || column >= rows.columns) return 0;
  const Index at = row * rows.columns + column;
  return rows.type == Scalar::float32 ? static_cast<const float*>(rows.data)[at]
                                      : static_cast<const double*>(rows.data)[at];
}

template <int count>
__device__ void stage_rows(const Matrix& rows, Index first_row, Index first_column, double (*staged)[count + 1]) {
  for (int item = threadIdx.x; item < count * pair_tile_columns; item += pair_side * pair_side) {
    const int row = item / pair_tile_columns;
    const int column = item % pair_tile_columns;
    staged[column][row] = value_at(rows, first_row + row, first_column + column);
  }
}

template <class MetricTerms>
__global__ void __launch_bounds__(pair_side* pair_side)
    find_dense_pairs(MetricTerms terms, Matrix queries, Matrix rows, Index first_row, PairOutput output) {
  __shared__ double staged_queries[pair_tile_columns][pair_tile_queries + 1];
  __shared__ double staged_rows[pair_tile_columns][pair_tile_rows + 1];
  const Index across = (queries.rows + pair_tile_queries - 1) / pair_tile_queries;
  for (Index tile = blockIdx.x; tile / across * pair_tile_rows < rows.rows; tile += gridDim.x) {
    const Index top = tile / across * pair_tile_rows;
    const Index side = tile % across * pair_tile_queries;
    const auto query_of = [](int pair) { return threadIdx.x / pair_side + pair / 4 * pair_side; };
    const auto row_at = [](int pair) { return threadIdx.x % pair_side + pair % 4 * pair_side; };
    double sums[8][distance_lanes] = {};
    for (Index first = 0; first < rows.columns; first += pair_tile_columns) {
      stage_rows<pair_tile_queries>(queries, side, first, staged_queries);
      stage_rows<pair_tile_rows>(rows, top, first, staged_rows);
      __syncthreads();
      for (int run = 0; run < pair_tile_columns && first + run < rows.columns; run += distance_lanes) {
#pragma unroll
        for (int item = 0; item < 8 * distance_lanes; ++item) {
          const int column = run + item / 8;
          double& sum = sums[item % 8][item / 8];
          sum = terms.join(
              sum, terms.term(staged_queries[column][query_of(item % 8)], staged_rows[column][row_at(item % 8)]));
        }
      }
      __syncthreads();
    }
#pragma unroll
    for (int pair = 0; pair < 8; ++pair) {
      const Index query = side + query_of(pair);
      const Index row = top + row_at(pair);
      const double key = terms.key(sums[pair]);
      if (query >= queries.rows || row >= rows.rows || !(key <= output.ceilings[query])) continue;
      if (!is_missing(value_at(queries, query, 0)) && !is_missing(value_at(rows, row, 0)))
        output.offer(query, key, first_row + row);
    }
  }
}

/// A warp takes a row, and its lanes take the queries. Without a table, every pair is measured.
template <class MetricTerms>
__global__ void find_sparse_pairs(MetricTerms terms, ProductView<float> view, double norms, Entries rows,
                                  Index first_row, PairOutput output) {
  for (Index number = gpu::first_item() / gpu::warp_size; number < rows.rows;
       number += gpu::item_step() / gpu::warp_size) {
    const SparseRow row = row_of(rows, number);
    const ProductBounds bounds = view.bounds_for(row);
    const SparseScreen screen{norms, bounds.error, view.scale};
    for (Index query = gpu::lane(); query < view.points.rows; query += gpu::warp_size) {
      if (view.table == nullptr ||
          2 * double{view.product(row, query)} - screen.query_share(view.norms[query], output.ceilings[query]) >=
              screen.row_share(bounds.row_norm))
        output.offer(query, terms.key(row_of(view.points, query), row), first_row + number);
    }
  }
}

class CudaPairScan final : public PairScan {
 public:
  /// The first rows are taken a few at a time, about `first_length`, so that the ceilings soon fall.
  CudaPairScan(const Comparison& comparison, Shard& shard, Index first_length)
      : context_(shard.context()),
        measure_(comparison.measure),
        arrays_(shard.budget()),
        queries_(comparison.queries.rows),
        length_(first_length) {
    if (const auto& sparse = comparison.queries.sparse; sparse && SparseScreen::suits(measure_)) {
      view_ = gpu::send_product_table<float>(context_, arrays_, sparse->view(host_arrays), sparse->columns,
                                             comparison.magnitude);
    } else if (sparse) {
      view_.points = sparse->view(arrays_);
    } else if (queries_.place != shard.place()) {
      std::byte* sent = arrays_.allocate<std::byte>(comparison.queries.bytes());
      gpu::copy(sent, comparison.queries.on_host().rows.data, comparison.queries.bytes());
      queries_.data = sent;
    }
    const Index room = std::min(shard.budget().available(), context_.budget(host).available()) / 4;
    const Index capacity = std::max(std::min(room / Index{sizeof(RowLists::Entry)}, Index{1} << 22), queries_.rows);
    ceilings_ = arrays_.allocate<double>(queries_.rows);
    output_ = {ceilings_, arrays_.allocate<RowLists::Entry>(capacity), arrays_.allocate<Index>(1), capacity};
  }

  void scan(const Block& block, ResultHandler& handler) override {
    const Index longest = std::max<Index>((Index{1} << 36) / (queries_.rows * (block.columns + 64)), 1);
    std::vector<double> ceilings(queries_.rows);
    for (Index first = 0; first < block.rows;) {
      context_.poll();
      for (Index query = 0; query < queries_.rows; ++query) ceilings[query] = handler.ceiling(query);
      gpu::queue_upload<double>(ceilings_, ceilings);
      const Block part = block.part(first, std::min(length_, block.rows - first), 0);
      const Index found = find_pairs(part);
      if (found > output_.capacity) {
        length_ = std::max<Index>(part.rows * output_.capacity / found / 2, 1);
        continue;
      }
      for (const auto& [query, entry] : gpu::to_host(output_.entries, found)) handler.offer(query, {&entry, 1});
      first += part.rows;
      if (found < output_.capacity / 4) length_ = std::min(2 * length_, longest);
    }
  }

 private:
  Index find_pairs(const Block& part) const {
    gpu::clear(output_.count, sizeof(Index));
    measure_.visit([&]<class MetricTerms>(const MetricTerms& terms) {
      if (part.columns == 0) {
        return gpu::launch(find_sparse_pairs<MetricTerms>, gpu::grid_for(part.rows * gpu::warp_size), terms, view_,
                           measure_.is_squared() ? 1.0 : 0.0, part.entries, part.first_row, output_);
      }
      const Index tiles = divide_up(queries_.rows, pair_tile_queries) * divide_up(part.rows, pair_tile_rows);
      gpu::launch(find_dense_pairs<MetricTerms>, {tiles, pair_side * pair_side}, terms, queries_,
                  Matrix{part.values, part.type, part.rows, part.columns, part.columns}, part.first_row, output_);
    });
    return gpu::to_host(output_.count, 1).front();
  }

  Context& context_;
  Measure measure_;
  gpu::DeviceArrays arrays_;
  Matrix queries_;
  ProductView<float> view_{};
  double* ceilings_ = nullptr;
  PairOutput output_{};
  Index length_;
};

class CudaNearestPairs final : public Step {
 public:
  CudaNearestPairs(const NearestPass& pass, Shard& shard)
      : pass_(pass),
        budget_(shard.budget()),
        scan_(pass.comparison, shard, 2 * pass.length + 1),
        handler_(pass, 0, pass.count() - 1) {}

  void process(const Block& block, Reduction& /*reduction*/) override { scan_.scan(block, handler_); }

  void finish(Reduction& reduction) override {
    std::vector<KeyedRow> lists(pass_.count() * pass_.length);
    for (Index query = 0; query < pass_.count(); ++query)
      handler_[query].write_sorted(std::span(lists).subspan(query * pass_.length, pass_.length));
    reduction.get<TopLists>().totals() = gpu::to_device(budget_, lists, "neighbours");
    gpu::wait();
  }

 private:
  const NearestPass& pass_;
  Budget& budget_;
  CudaPairScan scan_;
  LocalResultHandler handler_;
};

}  // namespace

std::unique_ptr<Step> cuda_step_by_pairs(const NearestPass& pass, Shard& shard) {
  return std::make_unique<CudaNearestPairs>(pass, shard);
}

std::unique_ptr<Step> cuda_step(const RadiusPass& pass, Shard& shard) {
  const auto scan = std::make_shared<CudaPairScan>(pass.comparison, shard, 1024);
  return step_from([&, scan](const Block& block, Reduction& reduction) {
    reduction.get<RowLists>().start(shard.context(), 1);
    RadiusHandler handler(pass, reduction.get<RowLists>(), 0);
    scan->scan(block, handler);
  });
}

}  // namespace orefold::neighbors
