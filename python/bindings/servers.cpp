#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "job.hpp"

namespace orefold::python {
namespace {

std::pair<Bytes, Index> metadata_of(const Job& job) {
  Context context(job.settings.config(), job.source.budget);
  context.begin_stage("Reading", 1);
  const DatasetMetadata metadata = DatasetMetadata::of(context, *job.source.rows);
  return {metadata.to_bytes(), metadata.rows};
}

Bytes concatenate_metadata(const std::vector<Bytes>& messages) {
  std::vector<DatasetMetadata> parts(messages.size());
  std::ranges::transform(messages, parts.begin(), DatasetMetadata::parse);
  return DatasetMetadata::concatenate(parts).to_bytes();
}

void make_link(cluster::Link* link, const Bytes& whole, Index memory, const nb::callable& ask) {
  const auto call = [ask](const Bytes& request, bool may_merge) {
    const nb::gil_scoped_acquire held;
    return nb::cast<std::vector<Bytes>>(ask(request, may_merge));
  };
  new (link) cluster::Link{DatasetMetadata::parse(whole), memory, call};
}

/// A server, with the settings that its context refers to.
class OwnedServer {
 public:
  /// Several sources each have a budget of their own for their rows, and the server has `memory` for its work.
  OwnedServer(const std::vector<std::pair<SourceHandle, Index>>& parts, const Bytes& whole, Index memory,
              Settings settings)
      : settings_(std::move(settings)),
        server_(settings_.config(), parts.size() == 1 ? parts.front().first.budget : host_budget(memory),
                DatasetMetadata::parse(whole), parts_of(parts)) {}

  Bytes answer(const Bytes& request) { return server_.answer(request); }

 private:
  static std::vector<ShardSet::Part> parts_of(const std::vector<std::pair<SourceHandle, Index>>& given) {
    std::vector<ShardSet::Part> parts;
    parts.reserve(given.size());
    for (const auto& [source, first_row] : given) parts.push_back({source.rows, first_row});
    return parts;
  }

  Settings settings_;
  cluster::Server server_;
};

Bytes merge_replies(const Bytes& request, const std::vector<Bytes>& replies, const Settings& settings) {
  Context context(settings.config());
  return cluster::merge(context, request, replies);
}

}  // namespace

void bind_servers(nb::module_& module) {
  using Released = nb::call_guard<nb::gil_scoped_release>;
  nb::class_<OwnedServer>(module, "Server")
      .def(nb::init<std::vector<std::pair<SourceHandle, Index>>, Bytes, Index, Settings>())
      .def("answer", &OwnedServer::answer, Released());
  module.def("metadata_of", metadata_of, Released());
  module.def("concatenate_metadata", concatenate_metadata);
  module.def("merge_replies", merge_replies, Released());
}

void bind_link(nb::module_& module) {
  nb::class_<cluster::Link>(module, "Link").def("__init__", make_link);
}

}  // namespace orefold::python
