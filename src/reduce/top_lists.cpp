#include "reduce/top_lists.hpp"

#include <algorithm>
#include <cstring>

#include "core/gpu.hpp"
#include "core/host_copy.hpp"
#include "orefold/error.hpp"

namespace orefold {

void TopLists::offer(int worker, Index list, std::span<const KeyedRow> entries) {
  shared_->update(worker, [&](const auto& change) {
    change(list, [&](TopRows& top) {
      for (const KeyedRow& entry : entries) top.add(entry);
      // Any copy's cutoff holds for all, so it does no harm if a lower one is overwritten.
      if (top.cutoff().key < ceiling(list)) ceilings_[list].store(top.cutoff().key, std::memory_order_relaxed);
    });
  });
}

GroupSpec TopLists::spec(Technique usual) const {
  // A copy for each thread would fill more slowly, and so let many more rows in.
  return {.name = name_,
          .size = count_,
          .state_bytes = sizeof(TopRows),
          .alignment = alignof(TopRows),
          .heap_bytes = 4 * length_ * Index{sizeof(KeyedRow)},
          .asked = usual == Technique::automatic ? Technique::optimized_locking : usual};
}

void TopLists::open(Context& context, const Plan& plan, int /*workers*/, ReusableMemory& /*reusable*/) {
  totals_ = context.budget(host).allocate(bytes(), name_);
  ceilings_ = std::vector<std::atomic<double>>(count_);
  std::fill(ceilings_.begin(), ceilings_.end(), never);
  shared_ = std::make_unique<SharedObjects<TopRows>>(context, spec(plan.technique), plan, TopRows(length_));
}

void TopLists::close(Context& context, ReusableMemory& /*reusable*/) {
  std::vector<TopRows> merged(count_, TopRows(length_));
  shared_->drain(context, 100 * length_, [&](Index number, TopRows& top) {
    if (merged[number].is_empty()) std::swap(merged[number], top);
    merged[number].merge(top);
    top = TopRows(length_);
  });
  shared_.reset();
  context.for_ranges(count_, 300 * length_, [&](Index first, Index last) {
    for (Index number = first; number < last; ++number) merged[number].write_sorted(list(number));
  });
}

void TopLists::bring_to_host(Context& context) {
  if (totals_.place() == host) return;
  Buffer here = context.budget(host).allocate(bytes(), name_);
  gpu::download(context.pool(), totals_.place(), here.data(), totals_.data(), bytes());
  totals_ = std::move(here);
}

void TopLists::merge(Context& context, AnyGroup& other) {
  auto& theirs = dynamic_cast<TopLists&>(other);
  if (!totals_) std::swap(totals_, theirs.totals_);
  if (!theirs.totals_) return;
  bring_to_host(context);
  theirs.bring_to_host(context);
  context.for_ranges(count_, 20 * length_, [&](Index first, Index last) {
    std::vector<KeyedRow> both(2 * length_);
    for (Index number = first; number < last; ++number) {
      std::ranges::merge(list(number), theirs.list(number), both.begin(), std::less{});
      std::copy_n(both.begin(), length_, list(number).begin());
    }
  });
  theirs.totals_ = {};
}

void TopLists::save(Archive& archive, const std::string& name) const {
  archive.put(name, copied_to_host<std::int64_t>(totals_.data(), totals_.place(), totals_ ? bytes() : 0));
}

void TopLists::load(Context& context, const Archive& archive, const std::string& name) {
  const auto words = archive.get<std::vector<std::int64_t>>(name);
  if (words.empty()) return;
  if (std::ssize(words) * 8 != bytes()) throw FormatError("The archive is damaged: its lists have the wrong size.");
  totals_ = context.budget(host).allocate(bytes(), name_);
  std::memcpy(totals_.data(), words.data(), bytes());
}

}  // namespace orefold
