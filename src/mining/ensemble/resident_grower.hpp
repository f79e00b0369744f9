#pragma once

#include "kernels/partition.hpp"
#include "mining/ensemble/growing_tree.hpp"
#include "mining/ensemble/resident_copy.hpp"

namespace orefold::ensemble {

/// Grows trees on a ResidentCopy. The rows are cut into pages, and each page keeps its rows grouped by node. So threads
/// divide the rows of different pages without sharing a cache line, and a node has one run of rows in each page.
/// Under MPI, each rank has a copy of its own rows, and all make each call together.
class ResidentGrower {
 public:
  /// Returns the memory that the rows and the histograms of one tree may take.
  static double bytes_for(const Context& context, Index rows, const HistogramLayout& layout, const Options& options);

  ResidentGrower(Context& context, const ResidentCopy& copy, const HistogramLayout& layout);

  Index pages() const { return divide_up(copy_.rows(), page_rows_); }
  Index page_rows() const { return page_rows_; }

  /// Returns the room for all of a page's rows. Before `grow`, those that the tree takes must come first.
  std::span<QuantisedRow> page(Index number) const;

  /// Moves the rows for which `is_first(row)` holds to the front, keeping their order, and returns their number.
  template <class IsFirst>
  Index partition(std::span<QuantisedRow> rows, int worker, const IsFirst& is_first) const {
    return stable_partition_by(rows, workers_[worker].rows.data<QuantisedRow>(),
                               [&](const QuantisedRow& own) { return is_first(own.row); });
  }

  /// Grows a tree that has its root. `taken` has the number of its rows in each page.
  void grow(GrowingTree& tree, std::span<const Index> taken);

  /// Returns a node's rows in one page.
  std::span<QuantisedRow> rows_of(Index node, Index number) const {
    const Run run = runs_[node * pages() + number];
    return page(number).subspan(run.first, run.count);
  }

 private:
  struct Run {
    std::int32_t first = 0;
    std::int32_t count = 0;
  };

  struct Histogram {
    Buffer memory;
    bool is_packed = false;
  };

  struct Worker {
    Buffer rows;
    Buffer cells;  ///< It has one column block's packed cells, and then its wide ones.
  };

  struct Job;

  void divide_rows(const GrowingTree& tree, std::span<const std::int32_t> parents);
  void search(GrowingTree& tree, std::span<const std::pair<std::int32_t, std::int32_t>> nodes);
  void count_all(const GrowingTree& tree, std::vector<Job>& jobs);
  void run_task(const GrowingTree& tree, Job& job, Index block, Index part, int worker);
  void count(Index node, Index block, Index first_page, Index end_page, const Cells& cells, int worker) const;

  Cells cells_of(Index node) const;
  Cells cells_of(const Histogram& histogram) const;
  Index own_rows_of(Index node) const;
  Histogram new_histogram(Index rows);
  void release(Histogram& histogram);

  Context& context_;
  const ResidentCopy& copy_;
  const HistogramLayout& layout_;
  bool has_other_ranks_;
  double lookahead_;
  Index page_rows_;
  Buffer rows_;
  std::vector<Worker> workers_;
  std::vector<Run> runs_;  // [node][page]
  std::vector<Histogram> histograms_;
  std::array<std::vector<Buffer>, 2> spare_histograms_;  // The first are wide, and the second are packed.
};

}  // namespace orefold::ensemble
