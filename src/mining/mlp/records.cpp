#include "mining/mlp/records.hpp"

#include "core/gpu.hpp"

namespace orefold::mlp {

Records::Records(Dataset& data, const RecordPass& pass, Index window_rows)
    : data_(data),
      size_(pass.shape.record_size()),
      bytes_(pass.shape.record_bytes()),
      staged_(data.context().budget(host).allocate(window_rows * bytes_, "a window of rows")),
      store_(data.context(), data.is_sparse() ? host : data.place(), data.rows(), bytes_),
      entries_(data.context().budget(data.place()), data.place()) {
  if ((data.is_sparse() || !store_.is_resident()) && data.place() != host) {
    sent_ = data.context().budget(data.place()).allocate(window_rows * bytes_, "a window of rows");
  }
  data.map(pass, *this);
}

Examples Records::window(const RowOrder& order, Index count) {
  if (store_.is_resident() && !data_.is_sparse()) return {store_.address(0, nullptr), size_, order, 0, count};
  const void* staged = on_host(order, count);
  if (sent_) gpu::copy(sent_.data(), staged, count * bytes_);
  return {sent_ ? sent_.data() : staged,
          size_,
          {.within = order.within},
          0,
          count,
          nullptr,
          data_.is_sparse() ? gather_entries(order, count) : Entries{}};
}

Entries Records::gather_entries(const RowOrder& order, Index count) {
  std::vector<Index> rows(count);
  for (Index number = 0; number < count; ++number) rows[number] = order.row_at(order.window_start + number);
  const SparseRows gathered = data_.gather(rows).sparse;
  entries_.clear();
  entries_.append(gathered.view([](const auto& list) { return list.data(); }), host);
  return entries_.view();
}

const void* Records::on_host(const RowOrder& order, Index count) {
  const Index piece = Index{1} << order.piece_bits;
  for (Index done = 0, length = 0; done < count; done += length) {
    const Index position = order.window_start + done;
    length = std::min(piece - position % piece, count - done);
    store_.read_to_host(order.row_at(position), length, staged_.data() + done * bytes_);
  }
  return staged_.data();
}

}  // namespace orefold::mlp
