#include "mining/tree/row_marks.hpp"

#include <algorithm>

namespace orefold::tree {

RowMarks::RowMarks(Context& context, const SortedLists& lists)
    : context_(context),
      layout_(lists.layout()),
      words_(divide_up(lists.node_rows().capacity, 64)),
      own_(context.threads()) {}

const std::uint64_t* RowMarks::set(std::span<const EntrySpan> stretches, int worker) {
  HostArray<std::uint64_t>& own = own_[worker];
  if (own.size() == 0) {
    own = {context_.budget(host), words_, "the sides of rows"};
    std::ranges::fill(own, 0);
  }
  std::uint64_t* const words = own.data();
  const EntryLayout layout = layout_;
  for (const EntrySpan stretch : stretches) {
    for (const Entry entry : stretch) {
      const auto row = static_cast<std::uint64_t>(layout.row(entry));
      words[row / 64] |= std::uint64_t{1} << row % 64;
    }
  }
  return words;
}

void RowMarks::clear(EntrySpan stretch, int worker) {
  std::uint64_t* const words = own_[worker].data();
  const EntryLayout layout = layout_;
  for (const Entry entry : stretch) words[layout.row(entry) / 64] = 0;
}

const std::uint64_t* RowMarks::set_together(std::span<const EntrySpan> stretches) {
  constexpr std::size_t piece_rows = 1 << 15;
  std::vector<EntrySpan> pieces;
  Index rows = 0;
  for (const EntrySpan stretch : stretches) {
    rows += std::ssize(stretch);
    for (std::size_t first = 0; first < stretch.size(); first += piece_rows) {
      pieces.push_back(stretch.subspan(first, std::min(piece_rows, stretch.size() - first)));
    }
  }
  // Each worker's bits must be merged, so a worker is only worth adding for one row in every eight words.
  const int workers = context_.workers_for(8 * rows / words_);
  context_.run(std::ssize(pieces), workers, [&](Index piece, int worker) { set({&pieces[piece], 1}, worker); });

  std::uint64_t* const merged = merged_.reuse(context_.budget(host), words_, "the sides of rows");
  context_.for_ranges(words_, 16 * workers, [&](Index first, Index last) {
    std::fill(merged + first, merged + last, 0);
    for (const HostArray<std::uint64_t>& own : std::span(own_).first(workers)) {
      if (own.size() == 0) continue;
      std::uint64_t* const words = own.data();
      for (Index word = first; word < last; ++word) merged[word] |= std::exchange(words[word], 0);
    }
  });
  return merged;
}

}  // namespace orefold::tree
