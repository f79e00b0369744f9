#include "mining/mlp/records.hpp"

#include "core/gpu.hpp"
#include "engine/collector.hpp"
#include "mining/mlp/network.hpp"

namespace orefold::mlp {

Records::Records(Dataset& data, const RecordPass& pass, Index window_rows)
    : context_(data.context()),
      place_(data.place()),
      size_(pass.shape.record_size()),
      bytes_(pass.shape.record_bytes()),
      staged_(context_.budget(host).allocate(window_rows * bytes_, "a window of rows")),
      memory_(context_.budget(place_).allocate_if_spare(data.rows() * bytes_)) {
  if (!memory_ && place_ != host) {
    sent_ = context_.budget(place_).allocate(window_rows * bytes_, "a window of rows");
    memory_ = context_.budget(host).allocate_if_spare(data.rows() * bytes_);
  }
  if (!memory_) file_.emplace();
  data.map(pass, *this);
}

void Records::write(Index first_row, Index rows, const std::byte* output, Place from) {
  if (file_) return write_from(from, output, rows * bytes_, *file_, first_row * bytes_);
  std::optional<gpu::DeviceGuard> selection;
  if (memory_.place() != host) selection.emplace(place_);
  ArraySink(context_, memory_.data(), memory_.place(), bytes_).write(first_row, rows, output, from);
}

Examples Records::window(const RowOrder& order, Index count) {
  if (is_resident()) return {memory_.data(), size_, order, 0, count};
  const void* staged = on_host(order, count);
  if (sent_) gpu::copy(sent_.data(), staged, count * bytes_);
  return {sent_ ? sent_.data() : staged, size_, {.within = order.within}, 0, count};
}

const void* Records::on_host(const RowOrder& order, Index count) {
  const Index piece = Index{1} << order.piece_bits;
  for (Index done = 0, length = 0; done < count; done += length) {
    const Index position = order.window_start + done;
    length = std::min(piece - position % piece, count - done);
    const Index offset = order.row_at(position) * bytes_;
    if (file_) file_->read(offset, staged_.data() + done * bytes_, length * bytes_);
    if (memory_) copy_on(memory_.place(), staged_.data() + done * bytes_, memory_.data() + offset, length * bytes_);
  }
  return staged_.data();
}

}  // namespace orefold::mlp
