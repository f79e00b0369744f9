#include "mining/ensemble/histogram_group.hpp"

#include <cstring>

#include "orefold/error.hpp"

namespace orefold::ensemble {

Index* HistogramGroup::words(Context& context) {
  if (!totals_) {
    totals_ = context.budget(host).allocate(bytes(), "the histograms of nodes");
    std::memset(totals_.data(), 0, bytes());
  }
  return totals_.data<Index>();
}

void HistogramGroup::add(int worker, Index slot, const Block& block, std::span<const QuantisedRow> rows) {
  Worker& own = workers_[worker];
  const Cells cells = packed_cells(own, slot);
  while (!rows.empty()) {
    if (own.rows[slot] == 0) cells.clear(layout_.cells());
    const auto some = rows.first(std::min(std::ssize(rows), most_packed_rows - own.rows[slot]));
    for (Index number = 0; number < layout_.blocks(); ++number) {
      add_rows(layout_, number, static_cast<const std::uint8_t*>(block.values) + number * block_columns, block.columns,
               some, cells.words + layout_.block_start(number));
    }
    rows = rows.subspan(some.size());
    own.rows[slot] += std::ssize(some);
    if (own.rows[slot] == most_packed_rows) flush(own, slot);
  }
}

void HistogramGroup::flush(Worker& worker, Index slot) {
  if (std::exchange(worker.rows[slot], 0) == 0) return;
  const std::scoped_lock lock(locks_[slot]);
  add_cells(set_, (*this)[slot], packed_cells(worker, slot), layout_.cells());
}

GroupSpec HistogramGroup::spec(Technique /*usual*/) const {
  // The workers' packed histograms stand in for any technique.
  return {.name = "the histograms of nodes",
          .size = bytes() / Index{sizeof(Index)},
          .lock_free = true,
          .asked = Technique::atomic};
}

void HistogramGroup::open(Context& context, const Plan& /*plan*/, int workers, ReusableMemory& /*reusable*/) {
  words(context);
  set_ = context.instruction_set();
  locks_.resize(slots_);
  for (int worker = 0; worker < workers; ++worker) {
    workers_.push_back({context.budget(host).allocate(bytes() / Cells::planes, "the histograms of nodes"),
                        std::vector<Index>(slots_)});
  }
}

void HistogramGroup::close(Context& context, ReusableMemory& /*reusable*/) {
  context.for_ranges(slots_, std::ssize(workers_) * layout_.cells() * 16, [&](Index first, Index last) {
    for (Index slot = first; slot < last; ++slot) {
      for (Worker& worker : workers_) flush(worker, slot);
    }
  });
  workers_.clear();
}

void HistogramGroup::merge(Context& context, AnyGroup& other) {
  Buffer theirs = std::exchange(dynamic_cast<HistogramGroup&>(other).totals_, {});
  if (!totals_) std::swap(totals_, theirs);
  if (theirs)
    add_cells(context.instruction_set(), {totals_.data<Index>(), 0}, {theirs.data<Index>(), 0},
              bytes() / Index{sizeof(Index)});
}

void HistogramGroup::save(Archive& archive, const std::string& name) const {
  archive.put_bytes(name, {totals_.data(), static_cast<std::size_t>(totals_ ? bytes() : 0)});
}

void HistogramGroup::load(Context& context, const Archive& archive, const std::string& name) {
  const Bytes& saved = archive.get_bytes(name);
  if (saved.empty()) return;
  if (std::ssize(saved) != bytes()) throw FormatError("The archive is damaged: its histograms have the wrong size.");
  std::memcpy(words(context), saved.data(), saved.size());
}

}  // namespace orefold::ensemble
