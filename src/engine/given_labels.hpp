#pragma once

// Checks a C++ caller's labels or targets, and joins them to the rows for one fit.

#include "core/message.hpp"
#include "data/table_source.hpp"
#include "engine/open_data.hpp"
#include "engine/statistics/validation.hpp"
#include "orefold/error.hpp"

namespace orefold {

/// A caller's labels, with the number of classes.
struct GivenLabels {
  std::span<const Label> labels;
  int classes;
};

inline ColumnArray checked_labels(const GivenLabels& given) {
  const auto& [labels, classes] = given;
  for (std::size_t row = 0; row < labels.size(); ++row) {
    if (labels[row] >= 0 && labels[row] < classes) continue;
    throw InputError(message("Row ", row, " has the label ", labels[row], ", but there are ", classes, " classes."));
  }
  return ColumnArray::of_labels(labels);
}

/// Each row has `count` of the targets.
inline ColumnArray checked_targets(std::span<const double> targets, Index count, bool may_be_negative) {
  if (count < 1 || std::ssize(targets) % count != 0) {
    throw InputError(message("There are ", targets.size(), " targets, which is not ", count, " for each row."));
  }
  const AllowedValues allowed{.negative = may_be_negative};
  for (Index at = 0; at < std::ssize(targets); ++at) {
    if (!allowed.has(targets[at])) throw InputError(message("Row ", at / count, " has the target ", targets[at], "."));
  }
  return ColumnArray::of_targets(targets, count);
}

/// Opens a dataset of the rows with their labels, and returns `fit(dataset)`.
auto with_labels(const Table& table, const Config& config, const GivenLabels& given, const Workload& workload,
                 const auto& fit) {
  return together(config, [&] {
    Context context(config);
    const auto source = with_column(std::make_shared<TableSource>(table), checked_labels(given));
    return fit(*open_dataset(context, source, workload));
  });
}

auto with_labels(Data& data, const GivenLabels& given, const Workload& workload, const auto& fit) {
  return detail::OpenData::call(data, [&](const detail::OpenData::Call& call) {
    return fit(*call.own_dataset(workload, checked_labels(given)));
  });
}

/// Does the same with one target for each row.
auto with_targets(Data& data, std::span<const double> targets, const Workload& workload, const auto& fit) {
  return detail::OpenData::call(data, [&](const detail::OpenData::Call& call) {
    return fit(*call.own_dataset(workload, checked_targets(targets, 1, true)));
  });
}

}  // namespace orefold
