#pragma once

#include <memory>

#include "core/together.hpp"
#include "data/zipped_source.hpp"
#include "engine/open_dataset.hpp"
#include "orefold/data.hpp"

namespace orefold::detail {

/// The implementation of the public class Data.
class OpenData {
 public:
  /// The scope of one public call. No thread outlives it, so the process may fork between calls.
  class Call {
   public:
    explicit Call(Data& data) : open_(of(data)) {}
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    ~Call() { open_.context_.pool().stop_threads(); }

    Context& context() const { return open_.context_; }
    Source& source() const { return *open_.source_; }

    /// Returns the dataset for per-row functions, which lasts from one call to the next.
    Dataset& shared_dataset() const;

    /// Opens a dataset for an algorithm, which chooses its own device and encoding. The rows may get labels or targets.
    std::unique_ptr<Dataset> own_dataset(const Workload& workload, const std::optional<ColumnArray>& y = {}) const;

    /// Returns what `compute(sink)` writes for the dataset's rows, `per_row` values for each.
    template <class T, class Compute>
    std::vector<T> collect(Dataset& dataset, Index per_row, const Compute& compute) const {
      Budget& budget = context().budget(host);
      const Index row_bytes = per_row * Index{sizeof(T)};
      if (dataset.own_rows() * row_bytes > budget.available()) source().release_memory(context());
      const Reservation room = budget.reserve(dataset.own_rows() * row_bytes, "the result");
      std::vector<T> result(dataset.own_rows() * per_row);
      ArraySink sink(context(), result.data(), host, row_bytes);
      compute(sink);
      return result;
    }

   private:
    OpenData& open_;
  };

  /// Returns `work(call)`, as one public call of all the ranks.
  template <class Work>
  static auto call(Data& data, const Work& work) {
    OpenData& open = of(data);
    try {
      return together(open.context_.config(), [&] { return work(Call(data)); });
    } catch (...) {
      if (open.context_.ranks().size() > 1) open.dataset_.reset();  // Another rank may have failed to open its own.
      throw;
    }
  }

  /// Makes the source, given the budget for the host.
  using Open = std::function<std::shared_ptr<Source>(const Budget&)>;

  OpenData(const Config& config, const Open& open) : context_(config), source_(open(context_.budget(host))) {}

  /// Throws an InputError if the Data has been moved from.
  static OpenData& of(const Data& data);

  const Schema& schema() const { return source_->schema(); }

 private:
  Context context_;
  std::shared_ptr<Source> source_;
  std::unique_ptr<Dataset> dataset_;
};

}  // namespace orefold::detail
