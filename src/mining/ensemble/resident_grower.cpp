#include "mining/ensemble/resident_grower.hpp"

#include <mutex>

#include "mining/ensemble/rank_search.hpp"

namespace orefold::ensemble {
namespace {

constexpr Index least_page_rows = Index{1} << 11;
constexpr Index most_page_rows = Index{1} << 16;
constexpr Index worker_cell_bytes = (1 + Cells::planes) * most_block_cells * Index{sizeof(Index)};

/// Splitting ahead gives the threads several nodes at once, and wastes the splits that prove not to be among the best.
/// It also spares ranks some exchanges.
double lookahead_for(Context& context, Index blocks) {
  const int threads = context.threads();
  return context.ranks().size() > 1 || threads > std::max<Index>(blocks, 4) ? 0.5 : threads > blocks ? 0.125 : 0;
}

}  // namespace

/// Counts one node, takes its histogram from that of any sibling, and searches both. Each column block is counted in
/// `parts` tasks, and the one that ends last goes on to the search.
struct ResidentGrower::Job {
  struct Progress {
    std::mutex mutex;
    Index parts_done = 0;
    std::array<Split, 2> splits;
  };

  std::int32_t counted;
  std::int32_t sibling;
  Index rows;  ///< These are this rank's.
  Index parts;
  std::vector<Progress> blocks;
  Histogram own{};  ///< With other ranks, the rows are counted here, and the search is left until all have counted.
};

double ResidentGrower::bytes_for(const Context& context, Index rows, const HistogramLayout& layout,
                                 const Options& options) {
  const double leaves =
      std::min({2 * static_cast<double>(options.max_leaf_nodes), std::exp2(std::min<Index>(options.max_depth, 62)),
                static_cast<double>(divide_up(rows, std::min(options.min_samples_leaf, rows)))});
  const double wide = std::min(leaves, static_cast<double>(divide_up(rows, most_packed_rows)));
  const auto for_rows =
      rows * Index{sizeof(QuantisedRow)} +
      context.threads() * (std::min(rows, most_page_rows) * Index{sizeof(QuantisedRow)} + worker_cell_bytes);
  return static_cast<double>(for_rows) +
         (leaves + Cells::planes * wide) * static_cast<double>(layout.cells() * sizeof(Index));
}

ResidentGrower::ResidentGrower(Context& context, const ResidentCopy& copy, const HistogramLayout& layout)
    : context_(context),
      copy_(copy),
      layout_(layout),
      has_other_ranks_(context.ranks().size() > 1),
      lookahead_(lookahead_for(context, layout.blocks())),
      page_rows_(std::clamp(round_up(divide_up(copy.rows(), 2 * context.threads()), 64),
                            std::min(least_page_rows, copy.rows()), most_page_rows)) {
  Budget& budget = context.budget(host);
  rows_ = budget.allocate(copy.rows() * Index{sizeof(QuantisedRow)}, "the rows of nodes");
  for (int worker = 0; worker < context.threads(); ++worker) {
    workers_.push_back({budget.allocate(page_rows_ * Index{sizeof(QuantisedRow)}, "the rows of nodes"),
                        budget.allocate(worker_cell_bytes, "the histograms of nodes")});
  }
}

std::span<QuantisedRow> ResidentGrower::page(Index number) const {
  QuantisedRow* all = rows_.data<QuantisedRow>();
  return {all + number * page_rows_, all + std::min((number + 1) * page_rows_, copy_.rows())};
}

void ResidentGrower::grow(GrowingTree& tree, std::span<const Index> taken) {
  runs_.clear();
  for (const Index count : taken) runs_.push_back({0, static_cast<std::int32_t>(count)});
  if (!tree.may_split(0)) return;
  histograms_.resize(1);
  search(tree, std::array{std::pair(0, -1)});
  for (std::vector<std::int32_t> parents; !(parents = tree.split_next(lookahead_)).empty();) {
    divide_rows(tree, parents);
    histograms_.resize(tree.size());
    std::vector<std::pair<std::int32_t, std::int32_t>> nodes;
    for (const std::int32_t parent : parents) {
      const auto [smaller, larger] = tree.smaller_and_larger(parent);
      if (tree.may_split(larger)) std::swap(histograms_[larger], histograms_[parent]);
      release(histograms_[parent]);
      if (tree.may_split(smaller) || tree.may_split(larger))
        nodes.emplace_back(smaller, tree.may_split(larger) ? larger : -1);
    }
    search(tree, nodes);
  }
  for (Histogram& histogram : histograms_) release(histogram);
}

void ResidentGrower::divide_rows(const GrowingTree& tree, std::span<const std::int32_t> parents) {
  constexpr Index rows_for_a_thread = 4096;
  runs_.resize(tree.size() * pages());
  std::vector<std::array<std::uint8_t, most_bins>> goes_left(parents.size());
  Index rows = 0;
  for (std::size_t at = 0; at < parents.size(); ++at) {
    for (Index bin = 0; bin < most_bins; ++bin) goes_left[at][bin] = tree[parents[at]].split.left_bins.has(bin);
    rows += tree[parents[at]].sums.rows;
  }
  context_.run(pages(), context_.workers_for(rows / rows_for_a_thread), [&](Index number, int worker) {
    for (std::size_t at = 0; at < parents.size(); ++at) {
      const GrowingTree::Node& node = tree[parents[at]];
      const auto is_left = [table = goes_left[at].data(), bins = copy_.column(node.split.column)](Index row) {
        return table[bins[row]];
      };
      const auto left = static_cast<std::int32_t>(partition(rows_of(parents[at], number), worker, is_left));
      const Run whole = runs_[parents[at] * pages() + number];
      runs_[node.left * pages() + number] = {whole.first, left};
      runs_[(node.left + 1) * pages() + number] = {whole.first + left, whole.count - left};
    }
  });
}

void ResidentGrower::search(GrowingTree& tree, std::span<const std::pair<std::int32_t, std::int32_t>> nodes) {
  std::vector<Job> jobs;
  for (const auto& [counted, sibling] : nodes) {
    histograms_[counted] = new_histogram(tree[counted].sums.rows);
    Job& job =
        jobs.emplace_back(Job{counted, sibling, own_rows_of(counted), 1, std::vector<Job::Progress>(layout_.blocks())});
    if (has_other_ranks_) job.own = new_histogram(job.rows);
  }
  count_all(tree, jobs);
  if (has_other_ranks_) {
    std::vector<CountedNode> counted;
    counted.reserve(jobs.size());
    for (const Job& job : jobs) {
      counted.push_back({job.counted, cells_of(job.own), cells_of(job.counted), job.sibling,
                         job.sibling >= 0 ? cells_of(job.sibling) : Cells{}});
    }
    search_on_ranks(context_, layout_, tree, counted);
  }
  for (Job& job : jobs) {
    release(job.own);
    for (std::size_t side = 0; const std::int32_t node : {job.counted, job.sibling}) {
      if (node < 0) continue;
      for (const Job::Progress& block : job.blocks) tree[node].split.offer(block.splits[side]);
      if (tree[node].split.column < 0) release(histograms_[node]);
      ++side;
    }
  }
}

void ResidentGrower::count_all(const GrowingTree& tree, std::vector<Job>& jobs) {
  Index rows = 0;
  for (const Job& job : jobs) rows += job.rows;
  const Index part_rows = std::max(most_packed_rows, rows * layout_.blocks() / (Index{4} * context_.threads()));
  std::vector<std::pair<Job*, Index>> tasks;
  for (Job& job : jobs) {
    if (context_.threads() > 1) job.parts = std::clamp<Index>(divide_up(job.rows, part_rows), 1, pages());
    for (Index task = 0; task < job.parts * layout_.blocks(); ++task) tasks.emplace_back(&job, task);
  }
  std::ranges::stable_sort(tasks, std::greater{},
                           [](const auto& task) { return task.first->rows / task.first->parts; });
  context_.run(std::ssize(tasks), [&](Index number, int worker) {
    const auto [job, task] = tasks[number];
    run_task(tree, *job, task % layout_.blocks(), task / layout_.blocks(), worker);
  });
}

void ResidentGrower::run_task(const GrowingTree& tree, Job& job, Index block, Index part, int worker) {
  const InstructionSet set = context_.instruction_set();
  const Index start = layout_.block_start(block);
  const Index size = layout_.block_cells(block);
  const Cells counted = has_other_ranks_ ? cells_of(job.own) : cells_of(job.counted);
  Job::Progress& progress = job.blocks[block];
  if (job.parts == 1) {
    count(job.counted, block, 0, pages(), counted.from(start), worker);
  } else {
    const Cells own{workers_[worker].cells.data<Index>() + most_block_cells, most_block_cells};
    count(job.counted, block, pages() * part / job.parts, pages() * (part + 1) / job.parts, own, worker);
    const std::scoped_lock lock(progress.mutex);
    if (progress.parts_done == 0) counted.from(start).clear(size);
    add_cells(set, counted.from(start), own, size);
    if (++progress.parts_done < job.parts) return;
  }
  if (has_other_ranks_) return;
  if (tree.may_split(job.counted))
    progress.splits[0] = best_split(set, layout_, tree.rules(), tree[job.counted], counted.from(start), block);
  if (job.sibling < 0) return;
  add_cells(set, cells_of(job.sibling).from(start), counted.from(start), size, -1);
  progress.splits[1] =
      best_split(set, layout_, tree.rules(), tree[job.sibling], cells_of(job.sibling).from(start), block);
}

/// Sets one column block's cells to the histogram of a node's rows in some pages.
void ResidentGrower::count(Index node, Index block, Index first_page, Index end_page, const Cells& cells,
                           int worker) const {
  const Index size = layout_.block_cells(block);
  const Cells packed = cells.is_packed() ? cells : Cells{workers_[worker].cells.data<Index>(), 0};
  cells.clear(size);
  Index held = 0;
  for (Index number = first_page; number < end_page; ++number) {
    for (std::span<const QuantisedRow> rows = rows_of(node, number); !rows.empty();) {
      if (held == most_packed_rows) add_cells(context_.instruction_set(), cells, packed, size);
      held %= most_packed_rows;
      if (held == 0 && !cells.is_packed()) packed.clear(size);
      const auto some = rows.first(std::min(std::ssize(rows), most_packed_rows - held));
      add_rows(layout_, block, copy_.block(block), copy_.stride(), some, packed.words);
      held += std::ssize(some);
      rows = rows.subspan(some.size());
    }
  }
  if (held > 0 && !cells.is_packed()) add_cells(context_.instruction_set(), cells, packed, size);
}

Cells ResidentGrower::cells_of(Index node) const {
  return cells_of(histograms_[node]);
}

Cells ResidentGrower::cells_of(const Histogram& histogram) const {
  return {histogram.memory.data<Index>(), histogram.is_packed ? 0 : layout_.cells()};
}

Index ResidentGrower::own_rows_of(Index node) const {
  Index rows = 0;
  for (const Run& run : std::span(runs_).subspan(node * pages(), pages())) rows += run.count;
  return rows;
}

ResidentGrower::Histogram ResidentGrower::new_histogram(Index rows) {
  const bool is_packed = rows <= most_packed_rows;
  std::vector<Buffer>& spare = spare_histograms_[is_packed ? 1 : 0];
  if (spare.empty()) {
    const Index bytes = (is_packed ? 1 : Cells::planes) * layout_.cells() * Index{sizeof(Index)};
    spare.push_back(context_.budget(host).allocate(bytes, "the histograms of nodes"));
  }
  Histogram taken{std::move(spare.back()), is_packed};
  spare.pop_back();
  return taken;
}

void ResidentGrower::release(Histogram& histogram) {
  Histogram own = std::exchange(histogram, {});
  if (own.memory) spare_histograms_[own.is_packed ? 1 : 0].push_back(std::move(own.memory));
}

}  // namespace orefold::ensemble
