#pragma once

// RF-read (Gehrke, Ramakrishnan and Ganti, 1998): the splits of a level's nodes, by passes over rows that stay put.

#include "mining/tree/model.hpp"
#include "mining/tree/passes.hpp"

namespace orefold::tree {

/// Which counts get a copy for each thread, as in Jin and Agrawal (2002). The threads share the rest.
enum class Strategy : std::uint8_t {
  mixed,       ///< Those of the two below, and any others for which the planner finds that copies pay.
  horizontal,  ///< Those of columns with few values.
  vertical,    ///< Those of the top levels.
  pure,        ///< All follow the configured technique, as they do whenever that is not automatic.
};

/// What is known of a node's values in one column.
struct Reach {
  double low = -__DBL_MAX__;
  double high = __DBL_MAX__;
  Index values = INT32_MAX;  ///< There are at most so many, if it is less.
};

struct Frontier {
  Node* node;
  std::vector<Reach> columns;  ///< Empty if nothing is known.
};

Totals count_classes(Dataset& data, const Reading& reading);

/// Splits the nodes, and returns those of their children that may split.
std::vector<Frontier> split_by_passes(Dataset& data, const Reading& reading, Growth& growth, Strategy strategy,
                                      std::vector<Frontier> nodes);

}  // namespace orefold::tree
