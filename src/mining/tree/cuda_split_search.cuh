#pragma once

#include "mining/tree/best_split.hpp"
#include "mining/tree/cuda_sorted_lists.cuh"

namespace orefold::tree {

/// Selects the two-class form of the Gini cost for a node.
struct ClassPair {
  Label one;  ///< These are the node's classes if it has only two and the criterion is Gini. Otherwise both are -1.
  Label other;
};

/// Describes a node's first numeric split whose cost is within the ceiling.
struct DeviceSplit {
  double cost = impossible;
  double low = 0;  ///< `low` and `high` are the values on either side of the split.
  double high = 0;
  std::int32_t column = 0;
  bool missing_goes_left = false;
  bool has_missing = false;
};

/// Lists the categories of each node in each categorical column. A record has a code, or -1 for missing values, and the
/// totals of the entries before that code's.
struct CategoryRecords {
  std::vector<Index> starts;  ///< The shape is [node][column]. It is empty without categorical columns.
  std::vector<Index> ends;
  std::vector<Weight> words;
};

/// Describes the nodes of a batch.
struct BatchNodes {
  Totals totals;  ///< [node][lane]
  std::vector<ClassPair> class_pairs;
  std::vector<TargetScale> scales;
  std::vector<std::uint8_t> drawn;  ///< [node][column] flags the columns to search. It is empty if those are all.
};

/// Searches one batch of nodes for splits on the GPU. Its totals have a lane for every class.
class CudaSplitSearch {
 public:
  struct View {
    DeviceBatch batch;
    SplitParams params;
    Index classes;
    const std::int32_t* categories;
    const Weight* totals;
    const ClassPair* class_pairs;
    const TargetScale* scales;
    const std::uint8_t* drawn;
    Weight* sums;    ///< These are running sums, as [column][lane][tile], of the entries that have a value.
    double* lowest;  ///< It has each task's lowest cost.
  };

  CudaSplitSearch(Budget& budget, keyed::Vectors& vectors, const DeviceBatch& batch, const SplitParams& params,
                  const Categories& categories, const BatchNodes& nodes);

  /// Returns each node's lowest cost among its numeric splits.
  std::vector<double> lowest_costs();

  /// Returns each node's first split within its ceiling. Call it after `lowest_costs`. `lefts` receives the totals of
  /// each split's left side.
  std::vector<DeviceSplit> first_within(const std::vector<double>& ceilings, Totals& lefts);

  /// Fills the records from their starts, which leave room for `count` in all.
  void list_categories(CategoryRecords& records, Index count);

 private:
  DeviceArrays device_arrays_;
  View view_;
};

}  // namespace orefold::tree
