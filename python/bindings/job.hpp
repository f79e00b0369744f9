#pragma once

#include <optional>
#include <string>
#include <vector>

#include "arrays.hpp"
#include "engine/shard.hpp"

namespace orefold::python {

/// The rows of one call, and where and how it runs.
struct Job {
  AnyArray values;
  std::optional<Doubles> weights;
  std::vector<std::string> names;
  std::string device;
  int threads;
  Index memory_limit;
  nb::object on_progress;  // None, or called with (stage, done, total).
  std::optional<std::uint64_t> scatter_seed;
};

/// A job's dataset, open for as long as this lives.
class OpenJob {
 public:
  OpenJob(const Job& job, const Workload& workload);

  Dataset& data() { return *data_; }

  /// Calls `compute(sink)` without the GIL, and returns what the sink received, on the device that the rows came from.
  /// It has `width` values for each row, or is one-dimensional.
  nb::object collect(Scalar type, std::optional<Index> width, const std::function<void(Sink&)>& compute);

 private:
  Context context_;
  Place home_;
  std::unique_ptr<Dataset> data_;
};

void bind_job(nb::module_& module);
void bind_kmeans(nb::module_& module);

}  // namespace orefold::python
