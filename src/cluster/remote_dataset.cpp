#include "cluster/remote_dataset.hpp"

#include "cluster/output_recorder.hpp"

namespace orefold::cluster {
namespace {

Reduction total_of(Context& context, const Pass& pass, Index columns, std::span<const Bytes> replies) {
  std::optional<Reduction> total;
  for (const Bytes& reply : replies) absorb(context, pass, columns, reply, total);
  return total ? std::move(*total) : pass.reduction(columns);
}

/// A dataset that sends each pass to the servers, and merges their replies.
class RemoteDataset final : public Dataset {
 public:
  RemoteDataset(Context& context, const Link& link, const Workload& workload)
      : Dataset(context, link.whole.schema), link_(link), workload_(workload) {}

  Index rows() const override { return link_.whole.rows; }
  std::optional<Index> known_rows() const override { return rows(); }
  bool is_distributed() const override { return true; }
  bool is_remote() const override { return true; }
  Place place() const override { return host; }

  /// A server's rows and caches may take half of its memory.
  Index reduction_memory() const override {
    return std::min(Dataset::reduction_memory(), link_.memory / 2) / copies_in_transit;
  }

  Reduction run(const Pass& pass, Sink* sink) override {
    Archive request = blank_request();
    request.put_bytes("pass", pass.to_bytes());
    request.put("is_map", sink != nullptr);
    context().poll_before_waiting();
    std::vector<Bytes> replies = link_.ask(request.to_bytes(), sink == nullptr);
    for (Bytes& reply : sink != nullptr ? std::span(replies) : std::span<Bytes>()) {
      const Archive mapped = Archive::parse(reply);
      OutputRecorder::replay(mapped, *sink);
      reply = mapped.get_bytes("reduction");
    }
    return total_of(context(), pass, columns(), replies);
  }

  GatheredRows gather(std::span<const Index> rows) override {
    Archive request = blank_request();
    request.put("rows", rows);
    return assemble(zeroed_rows(0), link_.ask(request.to_bytes(), false));
  }

 protected:
  void encoding_changed() override {}

 private:
  /// Returns a request with all that a new server needs, but without a pass or rows.
  Archive blank_request() const {
    Archive encoded;
    encoded.put("encoding", encoding());
    Archive request;
    request.put_bytes("encoding", encoded.to_bytes());
    request.put("columns", columns());
    request.put("passes", workload_.passes);
    request.put("work_per_value", workload_.work_per_value);
    return request;
  }

  const Link& link_;
  Workload workload_;
};

}  // namespace

std::unique_ptr<Dataset> open_remote(Context& context, const Link& link, const Workload& workload) {
  return std::make_unique<RemoteDataset>(context, link, workload);
}

Bytes Server::answer(std::span<const std::byte> request) try {
  Bytes reply = reply_to(Archive::parse(request));
  context_.pool().stop_threads();
  return reply;
} catch (...) {
  context_.pool().stop_threads();
  throw;
}

Bytes Server::reply_to(const Archive& request) {
  if (!shards_) {
    for (const ShardSet::Part& part : parts_) part.source->check_columns(context_);
    shards_.emplace(context_, whole_, parts_,
                    Workload{request.get<Index>("passes"), request.get<Index>("work_per_value")});
  }
  if (const Bytes& encoding = request.get_bytes("encoding"); encoding != encoding_) {
    shards_->encode(Archive::parse(encoding).get<Encoding>("encoding"));
    encoding_ = encoding;
  }
  if (request.arrays().contains("rows")) return shards_->gather_own(request.get<std::vector<Index>>("rows"));
  const Pass pass = Pass::parse(request.get_bytes("pass"));
  if (!request.get<bool>("is_map")) return shards_->run(pass, nullptr).to_bytes();
  OutputRecorder output(context_, pass.output_bytes());
  Archive reply;
  reply.put_bytes("reduction", shards_->run(pass, &output).to_bytes());
  output.put_in(reply);
  return reply.to_bytes();
}

Bytes merge(Context& context, std::span<const std::byte> request, std::span<const Bytes> replies) {
  const Archive archive = Archive::parse(request);
  return total_of(context, Pass::parse(archive.get_bytes("pass")), archive.get<Index>("columns"), replies).to_bytes();
}

}  // namespace orefold::cluster
