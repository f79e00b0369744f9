#pragma once

#include <optional>
#include <string>
#include <vector>

#include "arrays.hpp"
#include "cluster/remote_dataset.hpp"
#include "engine/collector.hpp"
#include "engine/open_dataset.hpp"
#include "messages.hpp"
#include "sources.hpp"

namespace orefold::python {

/// The settings for where and how a call runs, as Python gives them.
struct Settings {
  std::string device;
  int threads;
  Index memory_limit;
  std::string technique;
  nb::object on_progress;  // This is None, or is called with (stage, done, total).
  nb::object on_plan;      // This is None, or is called with a line of text.
  std::shared_ptr<Ranks> ranks;

  /// Returns a Config that refers to this object. Neither making it nor dropping it needs the GIL.
  Config config() const;
};

/// The rows of one call, with its settings.
struct Job {
  SourceHandle source;
  Settings settings;
  std::optional<std::uint64_t> scatter_seed;
  const cluster::Link* link;  ///< If set, the rows are on servers, and the source has none.
};

/// Opens a dataset on the link's servers if there is a link, and otherwise on the source. A seed scatters the rows, for
/// tests.
std::unique_ptr<Dataset> open_rows(Context& context, const std::shared_ptr<Source>& source, const Workload& workload,
                                   std::optional<std::uint64_t> scatter_seed, const cluster::Link* link);

/// A map's output, on its way to Python.
class Output {
 public:
  /// The output has `width` values for each row, or is one-dimensional. If it is one-dimensional or `may_spill`, it may
  /// become a mapped temporary file. Before it is refused, `reclaim_memory` may free some memory.
  Output(Context& context, Place place, Scalar type, std::optional<Index> width, bool may_spill,
         std::function<void()> reclaim_memory);

  Collector& sink() { return collector_; }
  nb::object take(Index rows);

 private:
  Scalar type_;
  std::optional<Index> width_;
  Collector collector_;
};

/// A job's dataset, open for as long as this lives.
class OpenJob {
 public:
  OpenJob(const Job& job, const Workload& workload);

  Dataset& data() { return *data_; }

  /// Calls `compute(sink)` without the GIL, and returns what the sink received, on the device that the rows came from.
  nb::object collect(Scalar type, std::optional<Index> width, const std::function<void(Sink&)>& compute,
                     bool may_spill = false);

 private:
  const Job& job_;
  Context context_;
  Place home_;
  std::unique_ptr<Dataset> data_;
};

/// The registration of an algorithm's bindings. Defining one adds its functions to the module, after all of those
/// below.
struct Algorithm {
  using Bind = void (*)(nb::module_& module);

  explicit Algorithm(Bind bind) { all().push_back(bind); }

  static std::vector<Bind>& all() {
    static std::vector<Bind> binds;
    return binds;
  }
};

void bind_text(nb::module_& module);
void bind_ranks(nb::module_& module);
void bind_link(nb::module_& module);
void bind_servers(nb::module_& module);
void bind_job(nb::module_& module);
void bind_features(nb::module_& module);
void bind_lists(nb::module_& module);

}  // namespace orefold::python
