#include "mining/ensemble/cuda_grower.cuh"
#include "mining/ensemble/cuda_partition.cuh"

namespace orefold::ensemble {
namespace {

/// Says how to divide one node's rows between its children.
struct Division {
  Index first_chunk;  ///< This counts the chunks of the divisions before it.
  const QuantisedRow* rows;
  Index count;
  const std::uint8_t* column;
  BinSet left_bins;
  QuantisedRow* children[2];
  unsigned lengths[2] = {};
};

__global__ void __launch_bounds__(partition_threads) divide_chunks(Division* divisions, Index count, Index chunks) {
  for (Index chunk = blockIdx.x; chunk < chunks; chunk += gridDim.x) {
    Index found = 0;
    for (Index step = Index{1} << (63 - __clzll(count)); step > 0; step /= 2) {
      if (found + step < count && divisions[found + step].first_chunk <= chunk) found += step;
    }
    Division& own = divisions[found];
    const Index first = (chunk - own.first_chunk) * partition_rows;
    QuantisedRow rows[partition_items];
    unsigned flags[2] = {};
#pragma unroll
    for (int item = 0; item < partition_items; ++item)
      rows[item] = own.rows[std::min(first + partition_position(item), own.count - 1)];
#pragma unroll
    for (int item = 0; item < partition_items; ++item) {
      const unsigned flag = first + partition_position(item) < own.count ? 1U << item : 0;
      const bool is_left = own.left_bins.has(__ldg(own.column + rows[item].row));
      flags[0] |= is_left ? flag : 0;
      flags[1] |= is_left ? 0 : flag;
    }
    append_rows(rows, flags[0], own.children[0], own.lengths);
    append_rows(rows, flags[1], own.children[1], own.lengths + 1);
  }
}

void clear_histograms(const HistogramRun* runs, Index count, Index words) {
  // A warp clears a stretch of one histogram, which spares a division for each word.
  constexpr Index stretch = 16 * gpu::warp_size;
  const auto stretches = static_cast<unsigned>(divide_up(words, stretch));
  gpu::for_items<1>(count * stretches * gpu::warp_size, [=] __device__(Index item) {
    const auto warp = static_cast<unsigned>(item / gpu::warp_size);
    Index* own = runs[warp / stretches].words;
    const Index first = warp % stretches * stretch;
    for (Index word = first + gpu::lane(); word < std::min(first + stretch, words); word += gpu::warp_size)
      own[word] = 0;
  });
}

}  // namespace

CudaGrower::CudaGrower(Shard& shard, const ResidentCopy& copy, const HistogramLayout& layout, const Options& options,
                       Index histogram_bytes)
    : copy_(copy),
      arrays_(shard.budget()),
      batch_(shard.budget()),
      layout_(DeviceLayout::of(layout, arrays_)),
      search_(shard, layout, options),
      lists_{arrays_.allocate<QuantisedRow>(copy.rows()), arrays_.allocate<QuantisedRow>(copy.rows())},
      most_histograms_(std::clamp<Index>(histogram_bytes / (layout_.words() * Index{sizeof(Index)}), 1, 1024)) {}

void CudaGrower::grow(GrowingTree& tree) {
  starts_ = {0};
  if (tree.may_split(0)) count_and_search(tree, std::array{HistogramJob{0}});
  for (std::vector<std::int32_t> parents; !(parents = tree.split_next(1)).empty();) {
    divide_rows(tree, parents);
    const std::vector<HistogramJob> jobs = histogram_jobs(tree, parents, kept_);
    for (Index first = 0; first < std::ssize(jobs); first += most_histograms_)
      count_and_search(tree, std::span(jobs).subspan(first, std::min(most_histograms_, std::ssize(jobs) - first)));
  }
  kept_.clear();
}

CudaGrower::Histogram CudaGrower::take_histogram() {
  if (spare_.empty()) spare_.push_back(arrays_.allocate<Index>(layout_.words()));
  Histogram taken(spare_.back(), {&spare_});
  spare_.pop_back();
  return taken;
}

void CudaGrower::divide_rows(const GrowingTree& tree, std::span<const std::int32_t> parents) {
  starts_.resize(tree.size());
  std::vector<Division> divisions;
  Index chunks = 0;
  for (const std::int32_t parent : parents) {
    const GrowingTree::Node& own = tree[parent];
    if (!tree.may_split(own.left) && !tree.may_split(own.left + 1)) continue;
    starts_[own.left] = starts_[parent];
    starts_[own.left + 1] = starts_[parent] + own.split.left.rows;
    divisions.push_back({chunks,
                         rows_of(tree, parent),
                         own.sums.rows,
                         copy_.column(own.split.column),
                         own.split.left_bins,
                         {rows_of(tree, own.left), rows_of(tree, own.left + 1)}});
    chunks += divide_up(own.sums.rows, partition_rows);
  }
  if (divisions.empty()) return;
  batch_.add([chunks, listed = batch_(divisions), count = std::ssize(divisions)] {
    gpu::launch(divide_chunks, {chunks, partition_threads}, listed, count, chunks);
  });
}

void CudaGrower::count_and_search(GrowingTree& tree, std::span<const HistogramJob> jobs) {
  std::vector<Histogram> counted;
  std::vector<HistogramRun> runs;
  std::vector<SearchRequest> requests;
  for (const auto [node, sibling] : jobs) {
    Index* words = counted.emplace_back(take_histogram()).get();
    runs.push_back({rows_of(tree, node), tree[node].sums.rows, words});
    if (tree.may_split(node)) requests.push_back({node, words});
    if (sibling >= 0) requests.push_back({sibling, kept_.at(sibling).get(), words});
  }
  batch_.add([listed = batch_(runs), count = std::ssize(runs), words = layout_.words()] {
    clear_histograms(listed, count, words);
  });
  add_runs(batch_, layout_, bins_of(copy_), runs);
  search_.search(batch_, tree, requests);
  for (auto histogram = counted.begin(); const auto [node, sibling] : jobs) {
    if (sibling >= 0 && tree[sibling].split.column < 0) kept_.erase(sibling);
    if (tree[node].split.column >= 0 && std::ssize(kept_) < most_histograms_) kept_[node] = std::move(*histogram);
    ++histogram;
  }
}

}  // namespace orefold::ensemble
