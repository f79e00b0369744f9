#pragma once

// Small passes that use every part of a block, on either device. Each writes what it sees, for a test to compare.

#include <numeric>

#include "core/device_copy.hpp"
#include "engine/item_buffer.hpp"
#include "engine/shard.hpp"

#ifdef __CUDACC__
#include "core/cuda.cuh"
#endif

namespace orefold::testing {

/// Calls `work(row)` for a block's rows, on the shard's device.
template <class Work>
void for_rows([[maybe_unused]] const Shard& shard, Index rows, const Work& work) {
#ifdef __CUDACC__
  if (shard.place() != host) return gpu::for_items(rows, work);
#endif
  for (Index row = 0; row < rows; ++row) work(row);
}

template <class T>
Buffer placed(Shard& shard, const std::vector<T>& values) {
  const Index bytes = std::ssize(values) * Index{sizeof(T)};
  Buffer buffer = shard.budget().allocate(bytes, "a test");
  copy_on(shard.place(), buffer.data(), values.data(), bytes);
  return buffer;
}

/// The members that these passes share.
struct MapPass {
  static Reduction reduction(Index /*columns*/) { return {}; }
  static Index work_per_value() { return 64; }
  static void fields(auto& /*self*/, auto&& /*visit*/) {}
};

/// What EchoPass finds in a row. `features` is the sum of each value times one more than its column, and each index of
/// a ragged row has the value 1.
struct Echo {
  double features = 0;
  double weight = 1;
  double label = -1;
  double last_target = -1;

  bool operator==(const Echo&) const = default;
};

struct EchoPass : MapPass {
  static constexpr auto name = "test.echo";
  static constexpr std::array layouts{FeatureLayout::dense, FeatureLayout::sparse, FeatureLayout::ragged,
                                      FeatureLayout::binned};
  static Index output_bytes() { return sizeof(Echo); }
};

template <class T>
struct EchoRow {
  Block block;

  OREFOLD_SHARED void operator()(Index row) const {
    Echo echo{0, block.weight(row)};
    for (Index column = 0; column < block.columns; ++column) {
      echo.features +=
          static_cast<double>(column + 1) * static_cast<const T*>(block.values)[row * block.columns + column];
    }
    const Entries& entries = block.entries;
    for (Index entry = 0; entries.starts != nullptr && entry < entries.size(row); ++entry) {
      const double value = entries.values != nullptr ? entries.values[entries.first(row) + entry] : 1;
      echo.features += (entries.begin(row)[entry] + 1) * value;
    }
    if (block.labels != nullptr) echo.label = block.labels[row];
    if (block.targets != nullptr) echo.last_target = block.targets[(row + 1) * block.target_count - 1];
    reinterpret_cast<Echo*>(block.output)[row] = echo;
  }
};

/// It takes each block in two parts, which checks that a part moves all that a block has.
inline std::unique_ptr<Step> cpu_step(const EchoPass& /*pass*/, Shard& shard) {
  return step_from([&shard](const Block& block, Reduction& /*reduction*/) {
    const Index half = block.rows / 2;
    for (const Block& part : {block.part(0, half, sizeof(Echo)), block.part(half, block.rows - half, sizeof(Echo))}) {
      const auto echo = [&]<class T>(const T* /*values*/) { for_rows(shard, part.rows, EchoRow<T>{part}); };
      shard.layout() == FeatureLayout::binned ? part.visit_bins(echo) : part.visit(echo);
    }
  });
}

/// What MarginPass finds for a row.
struct Residual {
  double value;
  Index stumps_applied;  ///< This many stumps were missing from the row's state.
};

/// A round of boosting. The model is a sum of stumps, and stump s adds `gains[s]` to a row whose bin in column s % 2
/// exceeds s. Each row's margin is row state, whose version is the number of stumps in it.
struct MarginPass : MapPass {
  static constexpr auto name = "test.margin";
  static constexpr std::array layouts{FeatureLayout::binned};

  std::vector<double> gains;
  Index failing_row = -1;  ///< The block with this row throws.
  Index model = 0;

  static Index output_bytes() { return sizeof(Residual); }
  RowStateUse row_state() const { return {"margin", sizeof(double), std::ssize(gains), model}; }

  static void fields(auto& self, auto&& visit) {
    visit("gains", self.gains);
    visit("failing_row", self.failing_row);
    visit("model", self.model);
  }
};

struct MarginRow {
  Block block;
  const double* gains;
  Index first_stump;
  Index stumps;

  OREFOLD_SHARED void operator()(Index row) const {
    const std::uint8_t* bins = static_cast<const std::uint8_t*>(block.values) + row * block.columns;
    double margin = first_stump > 0 ? block.state_of<double>(row) : 0;
    for (Index stump = first_stump; stump < stumps; ++stump) margin += bins[stump % 2] > stump ? gains[stump] : 0;
    block.state_of<double>(row) = margin;
    reinterpret_cast<Residual*>(block.output)[row] = {block.targets[row] - margin, stumps - first_stump};
  }
};

inline std::unique_ptr<Step> cpu_step(const MarginPass& pass, Shard& shard) {
  const Index found = shard.row_state_version(pass.row_state()).value_or(0);
  const Index first_stump = found <= std::ssize(pass.gains) ? found : 0;
  return step_from([&, first_stump, gains = placed(shard, pass.gains)](const Block& block, Reduction& /*reduction*/) {
    for_rows(shard, block.rows, MarginRow{block, gains.data<double>(), first_stump, std::ssize(pass.gains)});
    const Index row = pass.failing_row - block.first_row;
    if (row >= 0 && row < block.rows) throw std::domain_error("a block failed");
  });
}

/// A ragged map of float64 rows. A row's items are its positive values.
struct PositivesPass : MapPass {
  static constexpr auto name = "test.positives";
  static Index item_bytes() { return sizeof(double); }
};

/// Counts a row's items, and also writes them if `items` is set.
struct PositivesRow {
  Block block;
  const Index* starts;
  double* items;

  OREFOLD_SHARED void operator()(Index row) const {
    Index count = 0;
    for (Index column = 0; column < block.columns && !block.is_dropped(row); ++column) {
      const double value = static_cast<const double*>(block.values)[row * block.columns + column];
      if (value > 0 && items != nullptr) items[starts[row] + count] = value;
      count += value > 0 ? 1 : 0;
    }
    reinterpret_cast<Index*>(block.output)[row] = count;
  }
};

/// It takes each block in two parts, so that the block's items must grow.
inline std::unique_ptr<Step> cpu_step(const PositivesPass& /*pass*/, Shard& shard) {
  return step_from([&shard](const Block& block, Reduction& /*reduction*/) {
    const Index half = block.rows / 2;
    for (const Block& part : {block.part(0, half, sizeof(Index)), block.part(half, block.rows - half, sizeof(Index))}) {
      for_rows(shard, part.rows, PositivesRow{part, nullptr, nullptr});
      std::vector<Index> starts(part.rows + 1);
      copy_on(shard.place(), starts.data() + 1, part.output, part.rows * Index{sizeof(Index)});
      std::partial_sum(starts.begin(), starts.end(), starts.begin());
      const Buffer sent = placed(shard, starts);
      for_rows(shard, part.rows, PositivesRow{part, sent.data<Index>(), part.items->append<double>(starts.back())});
    }
  });
}

template <std::derived_from<MapPass> P>
std::unique_ptr<Step> cuda_step(const P& pass, Shard& shard) {
  return cpu_step(pass, shard);
}

}  // namespace orefold::testing
