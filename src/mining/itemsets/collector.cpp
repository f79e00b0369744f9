#include "mining/itemsets/collector.hpp"

#include <bit>
#include <numeric>
#include <ranges>

#include "core/message.hpp"
#include "kernels/keyed/cpu_blocks.hpp"
#include "kernels/sort_distinct.hpp"

namespace orefold::itemsets {
namespace {

using keyed::Word;

/// Writes bit fields into words, from the lowest bits up.
class FieldWriter {
 public:
  explicit FieldWriter(Word* out) : out_(out) {}

  void put(Word value, int bits) {
    word_ |= value << used_;
    used_ += bits;
    if (used_ < 64) return;
    *out_++ = word_;
    used_ -= 64;
    word_ = value >> (bits - used_);
  }

  Word* finish() {
    if (used_ > 0) *out_++ = word_;
    return out_;
  }

 private:
  Word* out_;
  Word word_ = 0;
  int used_ = 0;
};

/// Decodes a record's items. It reads 8 bytes from the first byte of each rank, for which the records have a spare word
/// at their end.
void unpack(const Word* record, int bits, const Item* name_of, std::span<Item> items) {
  const Word mask = keyed::low_bits(bits);
  const auto* bytes = reinterpret_cast<const std::byte*>(record);
  for (std::size_t left = items.size(), bit = 0; left > 0; bit += bits) {
    items[--left] = name_of[value_at<Word>(bytes + bit / 8, 0) >> bit % 8 & mask];
  }
}

}  // namespace

ItemsetCollector::ItemsetCollector(Context& context, std::shared_ptr<const Vocabulary> vocabulary,
                                   const ItemsetConstraints& constraints)
    : context_(context),
      budget_(context.budget(host)),
      vocabulary_(std::move(vocabulary)),
      max_length_(constraints.max_length),
      rank_of_(vocabulary_->frequent(constraints.min_count)),
      name_of_(rank_of_.size()),
      rank_bits_(static_cast<int>(std::bit_width(rank_of_.size()))),
      count_bits_(static_cast<int>(std::bit_width<Word>(vocabulary_->highest_count()))),
      buffers_(context.threads()) {
  std::iota(name_of_.begin(), name_of_.end(), 0);
  std::ranges::sort(name_of_, {}, [&](Item code) { return vocabulary_->name_of[code]; });
  for (Item rank = 0; Item& code : name_of_) {
    rank_of_[code] = rank++;
    code = vocabulary_->name_of[code];
  }
}

void ItemsetCollector::run(Index tasks, const ThreadPool::Task& work) {
  context_.pool().run(tasks, [&](Index task, int worker) {
    try {
      checkpoint(worker);
      work(task, worker);
    } catch (const Abandoned&) {  // NOLINT(bugprone-empty-catch): the thread that failed reports why.
    } catch (...) {
      is_abandoned_ = true;
      throw;
    }
  });
}

void ItemsetCollector::checkpoint(int worker) {
  if (is_abandoned_) throw Abandoned{};
  if (worker == 0) context_.poll();
}

/// Throws TooManyItemsets unless a result of this size fits. The sorted levels take a count for each itemset and a code
/// for each item, and what is made from them takes more than that.
void ItemsetCollector::require(double itemsets, double items) const {
  const double bytes = 2 * (itemsets * sizeof(Index) + items * sizeof(Item));
  if (bytes <= static_cast<double>(budget_.available() + held_bytes_)) return;
  throw TooManyItemsets(message("There are too many frequent itemsets for the memory limit of ",
                                readable_bytes(static_cast<double>(budget_.limit())), ": at least ",
                                std::setprecision(3), itemsets, "."));
}

void ItemsetCollector::expect(Index sure, Index optional) const {
  double itemsets = 0;
  double items = 0;
  double ways = 1;
  for (Index taken = 0; taken <= std::min(optional, max_length_ - sure) && itemsets < 1e18; ++taken) {
    itemsets += ways;
    items += ways * static_cast<double>(sure + taken);
    ways = ways * static_cast<double>(optional - taken) / static_cast<double>(taken + 1);
  }
  require(itemsets, items);
}

void ItemsetCollector::add(int worker, ItemSpan sure, ItemSpan optional, Index count) {
  constexpr std::size_t few_optional = 12;
  if (optional.size() > few_optional) expect(std::ssize(sure), std::ssize(optional));
  WorkerBuffer& buffer = buffers_[worker];
  const std::size_t size = sure.size() + optional.size();
  const Index room = std::min(std::ssize(optional), max_length_ - std::ssize(sure));
  if (sure.size() + room >= buffer.by_length.size()) buffer.by_length.resize(sure.size() + room + 1);
  if (size > buffer.ranks.size()) {
    buffer.ranks.resize(size);
    buffer.row.resize(size);
  }
  const auto rank_of = [ranks = rank_of_.data()](Item code) { return ranks[code]; };
  sort_distinct(sure, rank_of, buffer.ranks.data());
  sort_distinct(optional, rank_of, buffer.ranks.data() + sure.size());
  buffer.count = count;
  const ItemSpan ranks = buffer.ranks;
  expand(worker, ranks.first(sure.size()), ranks.subspan(sure.size(), optional.size()), 0, room);
}

/// Writes a record for each way to finish the worker's row with up to `room` optional items. The row has `length`
/// items, which all come before those that are left.
void ItemsetCollector::expand(int worker, ItemSpan sure, ItemSpan optional, Index length, Index room) {
  WorkerBuffer& buffer = buffers_[worker];
  for (; room > 0 && !optional.empty(); optional = optional.subspan(1)) {
    for (; !sure.empty() && sure.front() < optional.front(); sure = sure.subspan(1))
      buffer.row[length++] = sure.front();
    buffer.row[length] = optional.front();
    expand(worker, sure, optional.subspan(1), length + 1, room - 1);
  }
  RecordChunks& records = buffer.by_length[length + sure.size()];
  if (records.next == records.end) extend(worker, records, length + std::ssize(sure));
  FieldWriter record(records.next);
  const int bits = rank_bits_;
  for (const Item rank : sure | std::views::reverse) record.put(rank, bits);
  while (length > 0) record.put(buffer.row[--length], bits);
  record.put(buffer.count, count_bits_);
  records.next = record.finish();
}

void ItemsetCollector::extend(int worker, RecordChunks& records, Index length) {
  constexpr Index huge_page_words = Index{1} << 18;
  checkpoint(worker);
  const Index width = record_words(length);
  const Index full = records.chunks.empty() ? 0 : records.chunks.back().size() / width;
  const Index allowed = std::min(huge_page_words, budget_.limit() / 2048 / context_.threads());
  const Index words = std::max(std::min(std::max<Index>(8 * full * width, 128), allowed), width);
  held_bytes_ += full * width * Index{sizeof(Word)};
  require(static_cast<double>(held_itemsets_ += full), static_cast<double>(held_items_ += full * length));
  records.next = records.chunks.emplace_back(budget_, words, "the frequent itemsets").data();
  records.end = records.next + words / width * width;
}

/// Moves all threads' records of one length into one array, which has a spare word at its end.
HostArray<Word> ItemsetCollector::take_records(Index length) {
  const Index width = record_words(length);
  std::vector<HostArray<Word>> chunks;
  std::vector<Index> starts{0};
  for (WorkerBuffer& buffer : buffers_) {
    if (length >= std::ssize(buffer.by_length)) continue;
    RecordChunks& own = buffer.by_length[length];
    for (HostArray<Word>& chunk : own.chunks) {
      const Index words = &chunk == &own.chunks.back() ? own.next - chunk.data() : chunk.size() / width * width;
      starts.push_back(starts.back() + words);
      chunks.push_back(std::move(chunk));
    }
  }
  HostArray<Word> records(budget_, starts.back() + 1, "sorting the result");
  context_.for_ranges(std::ssize(chunks), 8 * starts.back() / (std::ssize(chunks) + 1), [&](Index first, Index last) {
    for (Index chunk = first; chunk < last; ++chunk) {
      std::copy_n(chunks[chunk].data(), starts[chunk + 1] - starts[chunk], &records[starts[chunk]]);
    }
  });
  return records;
}

Level ItemsetCollector::sorted_level(Index length) {
  const HostArray<Word> words = take_records(length);
  const keyed::Records records{words.data(), static_cast<int>(record_words(length))};
  const Index size = (words.size() - 1) / records.width;
  const Index key_bits = length * rank_bits_;
  if (size > 1) {
    if (key_bits > INT32_MAX) throw LimitError(message("Itemsets of ", length, " items are too long to sort."));
    const HostArray<Word> spare(budget_, words.size(), "sorting the result");
    keyed::sort_on_cpu(&context_, records, {spare.data(), records.width}, size, static_cast<int>(key_bits));
  }
  Level level{length};
  level.resize(budget_, size);
  context_.for_ranges(size, 8 * length + 8, [&](Index first, Index last) {
    for (Index row = first; row < last; ++row) {
      level.counts[row] = static_cast<Index>(keyed::bits_at(records[row], key_bits, count_bits_));
      unpack(records[row], rank_bits_, name_of_.data(), {&level.items[row * length], static_cast<std::size_t>(length)});
    }
  });
  return level;
}

FoundItemsets ItemsetCollector::finish() {
  context_.begin_stage("Sorting", 0);
  std::size_t lengths = 0;
  for (const WorkerBuffer& buffer : buffers_) lengths = std::max(lengths, buffer.by_length.size());
  FoundItemsets found{vocabulary_};
  for (std::size_t length = 1; length < lengths; ++length) {
    Level level = sorted_level(static_cast<Index>(length));
    if (level.size() == 0) continue;
    found.firsts.push_back(found.size() + level.size());
    found.levels.push_back(std::move(level));
  }
  return found;
}

}  // namespace orefold::itemsets
