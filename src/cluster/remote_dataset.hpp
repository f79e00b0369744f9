#pragma once

// Connects a driver in one process to its rows in others. Whoever carries the messages between them may repeat a
// request, or replace a server with a new one for the same rows.

#include <functional>

#include "engine/shard_set.hpp"

namespace orefold::cluster {

/// A driver's connection to the servers that hold its rows.
struct Link {
  DatasetMetadata whole;
  Index memory = 0;  ///< This is the least memory limit among the servers.

  /// Gives every server the request, and returns the replies. With `may_merge`, some may have been through `merge`.
  std::function<std::vector<Bytes>(const Bytes& request, bool may_merge)> ask;
};

/// Opens the servers' rows as a dataset. A map sends all its output to this process. The link must outlive the dataset.
std::unique_ptr<Dataset> open_remote(Context& context, const Link& link, const Workload& workload);

/// A server that answers requests about some parts of a dataset, and keeps their caches from one request to the next.
class Server {
 public:
  Server(const Config& config, const Budget& on_host, DatasetMetadata whole, std::vector<ShardSet::Part> parts)
      : context_(config, on_host), whole_(std::move(whole)), parts_(std::move(parts)) {}

  /// Returns the reply to a request. No thread outlives the call.
  Bytes answer(std::span<const std::byte> request);

 private:
  Bytes reply_to(const Archive& request);

  Context context_;
  DatasetMetadata whole_;
  std::vector<ShardSet::Part> parts_;
  std::optional<ShardSet> shards_;
  Bytes encoding_;
};

/// Merges several replies to the same request into one.
Bytes merge(Context& context, std::span<const std::byte> request, std::span<const Bytes> replies);

}  // namespace orefold::cluster
