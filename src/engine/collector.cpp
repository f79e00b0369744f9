#include "engine/collector.hpp"

#include <algorithm>
#include <vector>

#include "core/gpu.hpp"

namespace orefold {
namespace {

/// A transfer between a GPU and a file passes through the host in pieces of this size.
constexpr Index file_transfer_bytes = Index{4} << 20;

}  // namespace

void Collector::expect(Index rows) {
  if (memory_ || file_) return;
  Budget& budget = context_.budget(place_);
  const double bytes = static_cast<double>(rows) * static_cast<double>(row_bytes_);
  const auto allowance = static_cast<double>(std::min(budget.limit() / 4, budget.available() / 2));
  const bool spills = may_spill_ && place_ == host && bytes > allowance;
  if (!spills && bytes > static_cast<double>(budget.available())) make_way_();
  if (!spills) budget.require(bytes, "the result");
  bytes_ = rows * row_bytes_;
  if (spills) {
    file_.emplace();
    return;
  }
  std::optional<gpu::DeviceGuard> selection;
  if (place_ != host) selection.emplace(place_);
  memory_ = budget.allocate(bytes_, "the result");
}

void Collector::write(Index first_row, Index rows, const std::byte* output, Place from) {
  if (!file_) return ArraySink(context_, memory_.data(), place_, row_bytes_).write(first_row, rows, output, from);
  write_from(from, output, rows * row_bytes_, *file_, first_row * row_bytes_);
}

void write_from(Place from, const std::byte* data, Index bytes, const TemporaryFile& file, Index offset) {
  if (from == host) return file.write(offset, data, bytes);
  std::vector<std::byte> piece(std::min(bytes, file_transfer_bytes));
  for (Index done = 0; done < bytes; done += std::ssize(piece)) {
    const Index count = std::min(std::ssize(piece), bytes - done);
    gpu::copy(piece.data(), data + done, count);
    file.write(offset + done, piece.data(), count);
  }
}

void read_to_gpu(const TemporaryFile& file, Index offset, Index bytes, std::byte* out) {
  std::vector<std::byte> piece(std::min(bytes, file_transfer_bytes));
  for (Index done = 0; done < bytes; done += std::ssize(piece)) {
    const Index count = std::min(std::ssize(piece), bytes - done);
    file.read(offset + done, piece.data(), count);
    gpu::copy(out + done, piece.data(), count);
  }
}

}  // namespace orefold
