// For each class in the first column (0 to 3), finds the five rows with the highest score in the second.
// Usage: custom_operation FILE.npy [DEVICE [TECHNIQUE]]

#include <cmath>
#include <iostream>
#include <orefold/cuda.cuh>

#include "arguments.hpp"

namespace of = orefold;

/// An operation that keeps the five highest scores. A whole list is one element.
struct TopFive {
  struct Value {
    double score = -HUGE_VAL;
    of::Index row = -1;
  };

  struct State {
    Value best[5];
  };

  /// The row's number settles ties, so the list does not depend on the order of the updates.
  OREFOLD_HOST_DEVICE static void update(State& list, Value entry) {
    for (Value& held : list.best) {
      if (entry.score > held.score || (entry.score == held.score && entry.row < held.row)) {
        const Value displaced = held;
        held = entry;
        entry = displaced;
      }
    }
  }

  OREFOLD_HOST_DEVICE static void merge(State& list, const State& other) {
    for (const Value& entry : other.best) update(list, entry);
  }
};

struct Rank {
  OREFOLD_HOST_DEVICE void operator()(of::Row<double> row, of::Updates<TopFive>& lists) const {
    lists[static_cast<of::Index>(row[0])].update({row[1], row.number()});
  }
};

int main(int count, char** words) {
  return example::run(count, words, 2, [](of::Data& data) {
    const auto [lists] = of::reduce(data, Rank{}, of::Group<TopFive>{.size = 4, .name = "lists"});
    for (const TopFive::State& list : lists.to_vector()) {
      for (const TopFive::Value& entry : list.best) std::cout << entry.row << ' ';
      std::cout << '\n';
    }
    std::cerr << lists.plan() << '\n';
  });
}
