#pragma once

// The passes of a tree. Their steps are in cpu_counts.cpp, cpu_steps.cpp and cuda_steps.cu.

#include <array>

#include "mining/tree/piles.hpp"
#include "mining/tree/reading.hpp"
#include "mining/tree/routes.hpp"
#include "reduce/tallies.hpp"

namespace orefold::tree {

/// Divides a range of one column into cells, for the rows of one node.
struct Ruler {
  double low;
  double high;
  double scale;  ///< Of half the distance from `low`. If it is 0, a cell is 2^shift keys.
  Index first_cell;
  std::int32_t cells;
  std::int32_t column;
  std::int32_t column_end;  ///< After the last of the node's rulers for this column, which ascend.
  std::uint8_t shift;
  std::uint8_t group;
  bool takes_missing;  ///< In one more cell.
  bool is_whole;       ///< Whether cell i has the value low + i alone.

  /// It never falls as the value rises.
  OREFOLD_SHARED Index cell_of(double value) const {
    if (scale == 0) {
      return static_cast<Index>((static_cast<std::uint64_t>(key_of(value)) - key_of(low)) >> shift);
    }
    const auto cell = static_cast<Index>((value / 2 - low / 2) * scale);
    return cell < cells ? cell : cells - 1;
  }

  /// Calls `add(ruler, cell, value)` if the value is one that it counts.
  template <class Add>
  OREFOLD_SHARED void count(double value, const Add& add) const {
    if (value >= low && value <= high) add(*this, first_cell + cell_of(value), value);
    if (is_missing(value) && takes_missing) add(*this, first_cell + cells, 0.0);
  }
};

struct CountView {
  RoutesView routes;
  ReadingView reading;
  const Ruler* rulers;
  const std::int32_t* ruler_starts;

  /// Calls `add(ruler, cell, value)` for each of the row's values that its leaf counts.
  template <class T, class Add>
  OREFOLD_SHARED void count(const T* row, std::int32_t leaf, const Add& add) const {
    for (std::int32_t first = ruler_starts[leaf]; first < ruler_starts[leaf + 1]; first = rulers[first].column_end) {
      const Ruler* ruler = rulers + first;
      const double value = reading.value(row[ruler->column], ruler->column);
      for (std::int32_t size = ruler->column_end - first; size > 1; size -= size / 2) {
        ruler += ruler[size / 2].low <= value ? size / 2 : 0;
      }
      ruler->count(value, add);
    }
  }
};

/// RainForest's attribute-value counts, for ranges of values. A cell has each class's weight, and then with weights the
/// number of its rows. Beside that it has its lowest key, and its highest negated.
struct CountPass {
  static constexpr auto name = "tree.count";
  static constexpr std::size_t groups = 2;

  Routes routes;
  Reading reading;
  Structs<Ruler> rulers{};
  std::vector<std::int32_t> ruler_starts{};  ///< For each fork, and then their number.
  std::vector<Index> cells = std::vector<Index>(groups);
  std::vector<std::uint8_t> techniques = std::vector<std::uint8_t>(groups);

  Index lanes() const { return reading.classes + (reading.is_weighted() ? 1 : 0); }

  static Tallies& weights(const Reduction& reduction, std::size_t group) { return reduction.get<Tallies>(2 * group); }
  static Minima& extremes(const Reduction& reduction, std::size_t group) {
    return reduction.get<Minima>(2 * group + 1);
  }

  Reduction reduction(Index /*columns*/) const {
    Reduction all;
    for (std::size_t group = 0; group < groups; ++group) {
      const auto technique = static_cast<Technique>(techniques[group]);
      all.add(Tallies(cells[group] * lanes(), "the counts of values", technique));
      all.add(Minima(cells[group] * 2, "the extremes of values", technique));
    }
    return all;
  }
  static Index work_per_value() { return 64; }

  CountView view(auto&& place) const {
    return {routes.view(place), reading.view(place), place(rulers.items), place(ruler_starts)};
  }

  static void fields(auto& self, auto&& visit) {
    visit("routes", self.routes);
    visit("reading", self.reading);
    visit("rulers", self.rulers);
    visit("ruler_starts", self.ruler_starts);
    visit("cells", self.cells);
    visit("techniques", self.techniques);
  }
};

/// Brings the rows of some nodes to the driver.
struct PilePass {
  static constexpr auto name = "tree.pile";

  Routes routes;
  Reading reading;
  Scalar type = Scalar::float64;
  std::vector<std::int32_t> piles{};  ///< For each fork, or -1.
  std::vector<Index> sizes{};         ///< Of each pile.

  Reduction reduction(Index columns) const {
    return Reduction::of(Piles({type, columns, reading.is_weighted()}, sizes));
  }
  static Index work_per_value() { return 16; }

  static void fields(auto& self, auto&& visit) {
    visit("routes", self.routes);
    visit("reading", self.reading);
    visit("type", self.type);
    visit("piles", self.piles);
    visit("sizes", self.sizes);
  }
};

/// Maps each row to its leaf's answer.
struct LeafPass {
  static constexpr auto name = "tree.leaf";

  Routes routes;
  Index words = 1;
  std::vector<std::int32_t> answers{};  ///< [fork][word]

  static Reduction reduction(Index /*columns*/) { return {}; }
  static Index work_per_value() { return 16; }
  Index output_bytes() const { return words * Index{sizeof(std::int32_t)}; }

  static void fields(auto& self, auto&& visit) {
    visit("routes", self.routes);
    visit("words", self.words);
    visit("answers", self.answers);
  }
};

std::unique_ptr<Step> cpu_step(const CountPass& pass, Shard& shard);
std::unique_ptr<Step> cpu_step(const PilePass& pass, Shard& shard);
std::unique_ptr<Step> cpu_step(const LeafPass& pass, Shard& shard);

std::unique_ptr<Step> cuda_step(const CountPass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const PilePass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const LeafPass& pass, Shard& shard);

}  // namespace orefold::tree
