#include "data/baskets/store.hpp"

#include "data/table_source.hpp"

namespace orefold {

void BasketStore::visit(Index first, Index count, Budget& budget, Scratch& scratch, const UseRows& use) const {
  if (!is_on_disk()) return use(first, rows(first, count));
  constexpr auto purpose = "a block of baskets";
  for (const Index last = first + count; first < last;) {
    const Index known = std::min(last - first, piece_bytes / 32);
    Index* bounds = scratch.starts.reuse(budget, known + 1, purpose);
    starts.read(first, known + 1, bounds);
    for (Index done = 0; done < known;) {
      const Index* end = std::upper_bound(bounds + done, bounds + known + 1, bounds[done] + piece_bytes / 4);
      BasketRows piece{bounds + done, nullptr, std::max<Index>(end - bounds - done - 1, 1)};
      piece.items = scratch.items.reuse(budget, piece.entries(), purpose);
      items.read(bounds[done], piece.entries(), piece.items);
      use(first + done, piece);
      done += piece.count;
    }
    first += known;
  }
}

std::shared_ptr<Source> source_of(std::shared_ptr<const BasketStore> baskets) {
  static constexpr float nothing = 0;
  auto source = std::make_shared<TableSource>(Table{{&nothing, Scalar::float32, baskets->size(), 1, 0}, {}, {}});
  source->attach({.baskets = std::move(baskets)});
  return source;
}

}  // namespace orefold
