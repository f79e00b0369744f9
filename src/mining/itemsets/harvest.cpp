#include "mining/itemsets/harvest.hpp"

#include <bit>
#include <cmath>
#include <cstring>

#include "core/message.hpp"
#include "kernels/order.hpp"

namespace orefold::itemsets {
namespace {

constexpr Index count_items = sizeof(Index) / sizeof(Item);

/// Packs as many items as fit into each word of a key.
struct SetKeys {
  Index length;
  int bits;

  Index per_word() const { return 64 / bits; }

  std::uint64_t operator()(const void* row, Index word) const {
    const Item* items = static_cast<const Item*>(row) + count_items;
    const Index last = std::min(length, (word + 1) * per_word());
    std::uint64_t key = 0;
    for (Index position = word * per_word(); position < last; ++position) key = key << bits | items[position];
    return key;
  }
};

}  // namespace

Harvest::Harvest(Context& context, std::shared_ptr<const Vocabulary> vocabulary, Index max_length)
    : context_(context),
      budget_(context.budget(host)),
      vocabulary_(std::move(vocabulary)),
      max_length_(max_length),
      pickers_(context.threads()) {}

void Harvest::run(Index tasks, const ThreadPool::Task& work) {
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

void Harvest::checkpoint(int worker) {
  if (is_abandoned_) throw Abandoned{};
  if (worker == 0) context_.poll();
}

/// In the result, with its lists and its Arrow columns, an itemset takes about twice what it does here.
void Harvest::require(double itemsets, double bytes) const {
  const auto held = static_cast<double>(held_bytes_);
  if (2 * (held + bytes) <= static_cast<double>(budget_.available()) + held) return;
  throw TooMany(message("There are too many frequent itemsets for the memory limit of ",
                        readable_bytes(static_cast<double>(budget_.limit())), ": at least ", std::setprecision(3),
                        itemsets, "."));
}

void Harvest::expect(Index sure, Index optional) const {
  double itemsets = 0;
  double bytes = 0;
  double ways = 1;
  for (Index taken = 0; taken <= std::min(optional, max_length_ - sure) && itemsets < 1e18; ++taken) {
    itemsets += ways;
    bytes += ways * static_cast<double>((count_items + sure + taken) * Index{sizeof(Item)});
    ways = ways * static_cast<double>(optional - taken) / static_cast<double>(taken + 1);
  }
  // Some of them may be held already.
  require(itemsets, std::max(bytes - static_cast<double>(held_bytes_), 0.0));
}

void Harvest::add(int worker, Set sure, Set optional, Index count) {
  constexpr std::size_t few_optional = 12;
  if (optional.size() > few_optional) expect(std::ssize(sure), std::ssize(optional));
  Picker& picker = pickers_[worker];
  const auto name = [&](Set codes, std::vector<Item>& names) {
    names.resize(codes.size());
    std::ranges::transform(codes, names.begin(), [&](Item code) { return vocabulary_->name_of[code]; });
    if (names.size() > 1) sort_distinct(names);
  };
  name(sure, picker.sure);
  name(optional, picker.optional);
  const Index room = std::min(std::ssize(optional), max_length_ - std::ssize(sure));
  if (const std::size_t longest = sure.size() + room; longest >= picker.bins.size()) {
    picker.bins.resize(longest + 1);
    picker.row.resize(longest);
  }
  picker.count = count;
  expand(worker, picker.sure, picker.optional, 0, room);
}

/// The row has `length` items, which all come before those that are left.
void Harvest::expand(int worker, Set sure, Set optional, Index length, Index room) {
  Picker& picker = pickers_[worker];
  for (; room > 0 && !optional.empty(); optional = optional.subspan(1)) {
    for (; !sure.empty() && sure.front() < optional.front(); sure = sure.subspan(1))
      picker.row[length++] = sure.front();
    picker.row[length] = optional.front();
    expand(worker, sure, optional.subspan(1), length + 1, room - 1);
  }
  Bin& bin = picker.bins[length + sure.size()];
  if (bin.next == bin.end) extend(worker, bin, length + std::ssize(sure));
  std::memcpy(bin.next, &picker.count, sizeof picker.count);
  bin.next = std::ranges::copy(sure, std::copy_n(picker.row.data(), length, bin.next + count_items)).out;
}

void Harvest::extend(int worker, Bin& bin, Index length) {
  constexpr Index most_items = Index{1} << 19;  // A huge page.
  checkpoint(worker);
  const Index width = count_items + length;
  const Index full = bin.chunks.empty() ? 0 : bin.chunks.back().size() / width * width;
  const Index allowed = std::min(most_items, budget_.limit() / 1024 / context_.threads());
  const Index items = std::max(std::min(std::max<Index>(8 * full, 256), allowed), width);
  held_bytes_ += full * Index{sizeof(Item)};
  require(static_cast<double>(held_itemsets_ += full / width), static_cast<double>(items * sizeof(Item)));
  bin.next = bin.chunks.emplace_back(budget_, items, "the frequent itemsets").data();
  bin.end = bin.next + items / width * width;
}

Level Harvest::sorted_level(Index length) {
  struct Piece {
    const Item* rows;
    Index first;
    Index count;
  };
  constexpr Index piece_rows = 1 << 13;
  const Index width = count_items + length;
  std::vector<Bin> bins;
  std::vector<Piece> pieces;
  Index size = 0;
  for (Picker& picker : pickers_) {
    if (length >= std::ssize(picker.bins)) continue;
    const Bin& bin = bins.emplace_back(std::move(picker.bins[length]));
    for (const HostArray<Item>& chunk : bin.chunks) {
      const Index rows = (&chunk == &bin.chunks.back() ? bin.next - chunk.data() : chunk.size()) / width;
      for (Index row = 0; row < rows; row += piece_rows) {
        pieces.push_back({&chunk[row * width], size + row, std::min(piece_rows, rows - row)});
      }
      size += rows;
    }
  }
  Level level{length};
  if (size == 0) return level;

  const SetKeys keys{length, static_cast<int>(std::bit_width<std::uint64_t>(vocabulary_->names.size()))};
  const HostArray<Ranked> order(budget_, size, "sorting the result");
  run(std::ssize(pieces), [&](Index number, int /*worker*/) {
    const auto [rows, first, count] = pieces[number];
    for (Index row = 0; row < count; ++row) order[first + row] = {keys(rows + row * width, 0), rows + row * width};
  });
  order_by_key(context_, order, divide_up(length, keys.per_word()), keys);
  level.resize(budget_, size);
  context_.for_ranges(size, 8 * width, [&](Index first, Index last) {
    for (Index row = first; row < last; ++row) {
      __builtin_prefetch(order[std::min(row + 16, last - 1)].thing);
      std::memcpy(&level.counts[row], order[row].thing, sizeof(Index));
      std::copy_n(static_cast<const Item*>(order[row].thing) + count_items, length, &level.items[row * length]);
    }
  });
  return level;
}

Found Harvest::finish() {
  context_.begin_stage("Sorting", 0);
  std::size_t lengths = 0;
  for (const Picker& picker : pickers_) lengths = std::max(lengths, picker.bins.size());
  Found found{vocabulary_};
  for (std::size_t length = 1; length < lengths; ++length) {
    Level level = sorted_level(static_cast<Index>(length));
    if (level.size() == 0) continue;
    found.firsts.push_back(found.size() + level.size());
    found.levels.push_back(std::move(level));
  }
  return found;
}

}  // namespace orefold::itemsets
