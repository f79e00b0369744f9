#include "core/transfer.cuh"
#include "engine/cuda_entries.cuh"

namespace orefold::gpu {
namespace {

/// The entries of some consecutive rows, in a GPU's memory.
struct DeviceEntries {
  Index first_row;
  Index origin;
  Buffer starts;
  Buffer indices;
  Buffer values;

  Entries view(const EntryArrays& arrays, Index first, Index rows) const {
    const Index start = arrays.start_of(first);
    return {starts.data<Index>() + (first - first_row),
            indices.data<std::int32_t>() + (start - origin),
            rows,
            arrays.values ? values.data<double>() + (start - origin) : nullptr,
            start,
            arrays.entries_of(first, rows)};
  }
};

Index device_bytes(const EntryArrays& arrays, Index first_row, Index rows) {
  const Index entry_bytes = sizeof(std::int32_t) + (arrays.values ? sizeof(double) : 0);
  return (rows + 1) * Index{sizeof(Index)} + arrays.entries_of(first_row, rows) * entry_bytes;
}

/// Uploads the values from number `first` on, which `read(first, count, out)` supplies.
template <class T, class Read>
Buffer upload_range(Shard& shard, Index first, Index count, const Read& read) {
  Buffer buffer = shard.budget().allocate(count * Index{sizeof(T)}, "the rows");
  wait();  // The upload's own streams are about to use the allocation, so it must be complete.
  const auto fill = [&](Index from, Index size, std::byte* slot) {
    read(first + from, size, reinterpret_cast<T*>(slot));
  };
  if (count > 0) upload(shard.context().pool(), shard.place(), buffer.data(), count, sizeof(T), fill);
  return buffer;
}

__global__ void scale_entries(const Index* starts, Index rows, double* values) {
  for (Index row = first_item(); row < rows; row += item_step())
    scale_to_unit_length(values + (starts[row] - starts[0]), starts[row + 1] - starts[row]);
}

DeviceEntries send_entries(Shard& shard, const EntryArrays& arrays, Index first_row, Index rows) {
  const Index origin = arrays.start_of(first_row);
  const Index count = arrays.entries_of(first_row, rows);
  const auto starts = [&](Index first, Index size, Index* out) { arrays.starts.read(first, size, out); };
  const auto indices = [&](Index first, Index size, std::int32_t* out) { arrays.read_indices(first, size, out); };
  const auto values = [&](Index first, Index size, double* out) { arrays.read_values(first, size, out); };
  DeviceEntries sent{first_row, origin, upload_range<Index>(shard, first_row, rows + 1, starts),
                     upload_range<std::int32_t>(shard, origin, count, indices),
                     arrays.values ? upload_range<double>(shard, origin, count, values) : Buffer{}};
  if (arrays.unit_length)
    launch(scale_entries, grid_for(rows), sent.starts.data<Index>(), rows, sent.values.data<double>());
  return sent;
}

}  // namespace

void for_entries(Shard& shard, const EntryArrays& arrays, Index first_row, Index rows,
                 const EntryArrays::UsePiece& use) {
  constexpr Index most_kept_bytes = Index{8} << 30;  // Sending more at once would keep Ctrl-C waiting.
  constexpr Index most_piece_bytes = Index{256} << 20;
  const Index spare = shard.budget().available() / 2;
  if (!shard.peek_cache<DeviceEntries>() && device_bytes(arrays, 0, arrays.rows) <= std::min(spare, most_kept_bytes)) {
    shard.keep_cache(std::make_shared<DeviceEntries>(send_entries(shard, arrays, 0, arrays.rows)));
  }
  if (const auto kept = shard.peek_cache<DeviceEntries>()) return use(first_row, kept->view(arrays, first_row, rows));
  for (Index first = first_row, count = 0; first < first_row + rows; first += count) {
    count = first_row + rows - first;
    while (count > 1 && device_bytes(arrays, first, count) > std::min(spare, most_piece_bytes))
      count = count >= 64 ? count / 64 * 32 : count / 2;  // Steps that sum in tiles need whole ones.
    const DeviceEntries piece = send_entries(shard, arrays, first, count);
    use(first, piece.view(arrays, first, count));
    shard.context().poll();
  }
}

}  // namespace orefold::gpu
