#pragma once

// A driver in one process, and its rows in others. Whoever carries the messages between them may repeat a request, or
// replace a server with a new one for the same rows.

#include <functional>

#include "engine/shard_set.hpp"

namespace orefold::cluster {

struct Link {
  Outline whole;
  Index memory = 0;  ///< The least limit among the servers.

  /// Gives every server the request, and returns the replies. With `may_merge`, some may have been through `merge`.
  std::function<std::vector<Bytes>(const Bytes& request, bool may_merge)> ask;
};

/// A map's outputs stay on the servers, and are lost. The link must outlive the dataset.
std::unique_ptr<Dataset> open_remote(Context& context, const Link& link, const Workload& workload);

/// Answers requests about some parts of a dataset, and keeps their caches from one to the next.
class Server {
 public:
  Server(const Config& config, const Budget& on_host, Outline whole, std::vector<ShardSet::Part> parts)
      : context_(config, on_host), whole_(std::move(whole)), parts_(std::move(parts)) {}

  /// No thread outlives it.
  Bytes answer(std::span<const std::byte> request);

 private:
  Bytes reply_to(const Archive& request);

  Context context_;
  Outline whole_;
  std::vector<ShardSet::Part> parts_;
  std::optional<ShardSet> shards_;
  Bytes encoding_;
};

/// One reply in place of several to the same request.
Bytes merge(Context& context, std::span<const std::byte> request, std::span<const Bytes> replies);

}  // namespace orefold::cluster
