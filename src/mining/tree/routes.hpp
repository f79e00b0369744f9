#pragma once

// A tree as steps use it: only what takes a row to its leaf.

#include "core/archive.hpp"

namespace orefold::tree {

struct Fork {
  double threshold = 0;
  std::int32_t column = -1;     ///< None for a leaf, all of whose ways lead to itself.
  std::int32_t ways[3] = {};    ///< To the left, to the right, and for a missing number.
  std::int32_t first_code = 0;  ///< The categories that go left. A fork on numbers has none.
  std::int32_t code_count = 0;
};

struct RoutesView {
  const Fork* forks;
  const std::int32_t* codes;

  OREFOLD_SHARED std::int32_t next(const Fork& fork, double value) const {
    // Indexed, since a branch on the side would be a coin toss.
    if (fork.code_count == 0) return fork.ways[int{!(value <= fork.threshold)} + int{is_missing(value)}];
    const std::int32_t* code = codes + fork.first_code;
    for (std::int32_t size = fork.code_count; size > 1; size -= size / 2) {
      const std::int32_t half = size / 2;
      code += code[half] <= value ? half : 0;
    }
    return fork.ways[int{*code != value}];
  }

  template <class T>
  OREFOLD_SHARED std::int32_t leaf_of(const T* row) const {
    std::int32_t at = 0;
    while (forks[at].column >= 0) at = next(forks[at], row[forks[at].column]);
    return at;
  }
};

struct Routes {
  Structs<Fork> forks;
  std::vector<std::int32_t> codes;

  /// `place(list)` gives a list's address on the device.
  RoutesView view(auto&& place) const { return {place(forks.items), place(codes)}; }

  static void fields(auto& self, auto&& visit) {
    visit("forks", self.forks);
    visit("codes", self.codes);
  }
};

}  // namespace orefold::tree
