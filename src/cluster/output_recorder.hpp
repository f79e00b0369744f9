#pragma once

#include <mutex>
#include <vector>

#include "core/archive.hpp"
#include "engine/sink.hpp"

namespace orefold::cluster {

/// A sink that records a map's output on a server, to be sent to the driver's process and written to its sink.
class OutputRecorder final : public Sink {
 public:
  OutputRecorder(Context& context, Index row_bytes) : context_(context), row_bytes_(row_bytes) {}

  void write(Index first_row, Index rows, const std::byte* output, Place from) override;
  void write_items(Index first_row, const std::byte* items, Index bytes, Place from) override;

  void put_in(Archive& reply) const;

  /// Makes the calls that were recorded in a reply.
  static void replay(const Archive& reply, Sink& sink);

 private:
  /// `rows` is 0 for the items of a ragged map.
  void record(Index first_row, Index rows, const std::byte* data, Index bytes, Place from);

  Context& context_;
  Index row_bytes_;
  std::mutex mutex_;
  std::vector<Index> first_rows_;  // These three have an entry for each call.
  std::vector<Index> rows_;
  std::vector<Index> sizes_;
  Bytes data_;
  std::vector<Reservation> held_;
};

}  // namespace orefold::cluster
