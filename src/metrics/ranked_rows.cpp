#include "metrics/ranked_rows.hpp"

#include <algorithm>
#include <cstring>

#include "kernels/keyed/vectors.hpp"
#include "orefold/error.hpp"

namespace orefold::metrics {
namespace {

/// The sort reads a word past the last record.
Buffer allocate_ranked_rows(Context& context, Index rows) {
  return context.budget(host).allocate((rows + 1) * Index{sizeof(RankedRow)}, "the scores to sort");
}

}  // namespace

std::span<const RankedRow> RankedRows::sorted(Context& context) {
  const Index count = *count_;
  if (count == 0) return {};
  Buffer spare = allocate_ranked_rows(context, count);
  keyed::Records records{memory_.data<keyed::Word>(), 2};
  keyed::Records spare_records{spare.data<keyed::Word>(), 2};
  keyed::cpu_vectors(context)->sort(records, spare_records, count, 64);
  if (records.words == spare.data<keyed::Word>()) {
    memory_ = std::move(spare);
    allocated_ = count;
  }
  return {memory_.data<RankedRow>(), static_cast<std::size_t>(count)};
}

void RankedRows::allocate(Context& context, Index rows) {
  rows = std::min(rows, capacity_);
  if (rows <= allocated_) return;
  Buffer larger = allocate_ranked_rows(context, rows);
  std::copy_n(memory_.data<RankedRow>(), count_->load(), larger.data<RankedRow>());
  memory_ = std::move(larger);
  allocated_ = rows;
}

RankedRow* RankedRows::claim(Index count) {
  const Index first = count_->fetch_add(count, std::memory_order_relaxed);
  if (first + count > allocated_) throw InputError("The scores changed while they were being ranked.");
  return memory_.data<RankedRow>() + first;
}

GroupSpec RankedRows::spec(Technique /*usual*/) const {
  // Each worker claims places of its own, whatever the technique.
  return {.name = "the scores to sort",
          .size = capacity_,
          .state_bytes = sizeof(RankedRow),
          .alignment = alignof(RankedRow),
          .lock_free = true,
          .asked = Technique::atomic};
}

void RankedRows::open(Context& context, const Plan& /*plan*/, int /*workers*/, ReusableMemory& /*reusable*/) {
  allocate(context, capacity_);
}

void RankedRows::merge(Context& context, AnyGroup& other) {
  auto& theirs = dynamic_cast<RankedRows&>(other);
  const Index count = theirs.count_->exchange(0);
  if (count == 0) return;
  allocate(context, capacity_);
  std::copy_n(theirs.memory_.data<RankedRow>(), count, claim(count));
}

void RankedRows::save(Archive& archive, const std::string& name) const {
  archive.put_bytes(name, {memory_.data(), static_cast<std::size_t>(*count_) * sizeof(RankedRow)});
}

void RankedRows::load(Context& context, const Archive& archive, const std::string& name) {
  const Bytes& bytes = archive.get_bytes(name);
  const auto count = static_cast<Index>(bytes.size() / sizeof(RankedRow));
  if (count > capacity_ || bytes.size() % sizeof(RankedRow) != 0) {
    throw FormatError("The archive is damaged: its scores have the wrong size.");
  }
  allocate(context, count);
  if (count > 0) std::memcpy(claim(count), bytes.data(), bytes.size());
}

}  // namespace orefold::metrics
