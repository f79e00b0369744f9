#include "core/transfer.cuh"
#include "mining/itemsets/cuda_baskets.cuh"

namespace orefold::itemsets {
namespace {

template <class T>
Buffer upload_part(Shard& shard, const SpillableVector<T>& values, Index first, Index count) {
  Buffer buffer = shard.budget().allocate(count * Index{sizeof(T)}, "the baskets");
  gpu::wait();  // The upload's own streams are about to use the allocation, so it must be complete.
  const auto fill = [&](Index from, Index size, std::byte* slot) {
    values.read(first + from, size, reinterpret_cast<T*>(slot));
  };
  if (count > 0) gpu::upload(shard.context().pool(), shard.place(), buffer.data(), count, sizeof(T), fill);
  return buffer;
}

}  // namespace

Index DeviceBaskets::start_of(Index row) const {
  Index start = 0;
  store_.starts.read(shard_.attached().first_basket + row, 1, &start);
  return start;
}

Index DeviceBaskets::bytes_of(Index first, Index count) const {
  return (count + 1) * Index{sizeof(Index)} + (start_of(first + count) - start_of(first)) * Index{sizeof(Item)};
}

DeviceBaskets::Uploaded DeviceBaskets::send(Index first, Index count) const {
  return {upload_part(shard_, store_.starts, shard_.attached().first_basket + first, count + 1),
          upload_part(shard_, store_.items, start_of(first), start_of(first + count) - start_of(first))};
}

void DeviceBaskets::for_parts(const Block& block, const std::function<void(const BasketRows&)>& use) {
  constexpr Index most_kept_bytes = Index{8} << 30;  // Sending more at once would keep Ctrl-C waiting.
  constexpr Index most_part_bytes = Index{256} << 20;
  const Index spare = shard_.budget().available() / 2;
  if (!shard_.peek_cache<Uploaded>() && bytes_of(0, shard_.rows()) <= std::min(spare, most_kept_bytes)) {
    shard_.keep_cache(std::make_shared<Uploaded>(send(0, shard_.rows())));
  }
  if (const auto kept = shard_.peek_cache<Uploaded>()) {
    Item* items = kept->items.data<Item>() + (start_of(block.offset) - start_of(0));
    return use({kept->starts.data<Index>() + block.offset, items, block.rows});
  }
  for (Index first = block.offset, count = 0; first < block.offset + block.rows; first += count) {
    count = block.offset + block.rows - first;
    while (count > 1 && bytes_of(first, count) > std::min(spare, most_part_bytes)) count /= 2;
    const Uploaded part = send(first, count);
    use({part.starts.data<Index>(), part.items.data<Item>(), count});
    shard_.context().poll();
  }
}

}  // namespace orefold::itemsets
