#pragma once

// Gives a C++ caller's rows their classes or targets, for the length of one fit.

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

/// A guard that checks labels or targets, and attaches them to a source for as long as it lives.
class ScopedLabels {
 public:
  ScopedLabels(Source& source, const GivenLabels& given) : source_(source) {
    const auto& [labels, classes] = given;
    if (labels.empty() && source.known_rows() != 0) throw InputError("There are no labels.");
    for (std::size_t row = 0; row < labels.size(); ++row) {
      if (labels[row] >= 0 && labels[row] < classes) continue;
      throw InputError(message("Row ", row, " has the label ", labels[row], ", but there are ", classes, " classes."));
    }
    source.attach({labels});
  }

  /// Attaches `count` targets for each row, in place of a label.
  ScopedLabels(Source& source, std::span<const double> targets, Index count, bool may_be_negative) : source_(source) {
    const AllowedValues allowed{.negative = may_be_negative};
    for (Index at = 0; at < std::ssize(targets); ++at) {
      if (!allowed.has(targets[at]))
        throw InputError(message("Row ", at / count, " has the target ", targets[at], "."));
    }
    source.attach({.targets = targets, .target_count = count});
  }

  ScopedLabels(const ScopedLabels&) = delete;
  ScopedLabels& operator=(const ScopedLabels&) = delete;
  ~ScopedLabels() { source_.attach({}); }

 private:
  Source& source_;
};

/// Attaches the labels, opens a dataset and returns `fit(dataset)`.
auto with_labels(const Table& table, const Config& config, const GivenLabels& given, const Workload& workload,
                 const auto& fit) {
  return together(config, [&] {
    Context context(config);
    const auto source = std::make_shared<TableSource>(table);
    const ScopedLabels labelled(*source, given);
    return fit(*open_dataset(context, source, workload));
  });
}

auto with_labels(Data& data, const GivenLabels& given, const Workload& workload, const auto& fit) {
  return detail::OpenData::call(data, [&](const detail::OpenData::Call& call) {
    const ScopedLabels labelled(call.source(), given);
    return fit(*call.own_dataset(workload));
  });
}

}  // namespace orefold
