#include "data/baskets/reader.hpp"

#include "data/baskets/recoding.hpp"

namespace orefold {
namespace {

constexpr Index entries_at_once = 1 << 15;

[[noreturn]] void reject_batch() {
  throw InputError(
      "Baskets need Arrow batches with one column of lists, or with a column of transactions and one of items.");
}

}  // namespace

BasketReader::BasketReader(Context& context)
    : context_(context), budget_(context.budget(host)), coder_(budget_), transactions_(budget_) {
  context_.begin_stage("Reading", 1);
}

void BasketReader::add(const ArrowSchema& schema, const ArrowArray& batch) {
  require_record_batches(schema);
  if (schema.n_children < 1 || schema.n_children > 2 || batch.n_children != schema.n_children || batch.null_count > 0) {
    reject_batch();
  }
  const Index last = batch.offset + batch.length;
  for (const ArrowArray* column : std::span(batch.children, batch.n_children)) {
    if (column->length < last) reject_batch();
  }
  if (batch.length == 0) return;
  if (schema.n_children == 1) return add_lists(*schema.children[0], *batch.children[0], batch.offset, last);
  add_rows({*schema.children[0], *batch.children[0], "transactions"},
           {*schema.children[1], *batch.children[1], "items"}, batch.offset, last);
}

void BasketReader::add_lists(const ArrowSchema& schema, const ArrowArray& lists, Index first, Index last) {
  const ArrowFormat format = decode_format(schema);
  if (!format.is_plain(ArrowType::list) || lists.n_children != 1 || lists.n_buffers != 2) reject_batch();
  const KeyColumn items(*schema.children[0], *lists.children[0], "items");
  const auto start_of = [&](Index row) { return list_start_at(lists, format, lists.offset + row); };
  const std::uint8_t* validity = validity_of(lists);
  coder_.begin(items);
  std::vector<Index> starts;
  HostArray<Item> numbers;
  for (; first < last; first += std::ssize(starts) - 1) {
    starts.assign(1, start_of(first));
    for (Index row = first; row < last && starts.back() - starts.front() + row - first < entries_at_once; ++row) {
      starts.push_back(start_of(row + 1));
    }
    if (starts.front() < 0 || starts.back() > items.size() || !std::ranges::is_sorted(starts)) {
      throw InputError("The lists of an Arrow batch are damaged: their offsets are out of order or out of bounds.");
    }
    numbers.reuse(budget_, starts.back() - starts.front(), "a basket");
    coder_.number(items, starts.front(), starts.back(), numbers.data());
    for (Index row = 0; validity != nullptr && row + 1 < std::ssize(starts); ++row) {
      if (bit_at(validity, lists.offset + first + row)) continue;
      std::fill_n(numbers.data() + (starts[row] - starts.front()), starts[row + 1] - starts[row], ItemCoder::no_item);
    }
    append(starts, numbers);
  }
}

void BasketReader::add_rows(const KeyColumn& transactions, const KeyColumn& items, Index first, Index last) {
  coder_.begin(items);
  std::vector<Item> numbers(std::min(entries_at_once, last - first));
  for (; first < last; first += entries_at_once) {
    const Index end = std::min(first + entries_at_once, last);
    coder_.number(items, first, end, numbers.data());
    Index next = first;
    transactions.for_each(first, end, [&](Index row, auto transaction) {
      if (row == next) transactions_.add(bytes_of(transaction), numbers[next++ - first]);
    });
    long_rows_ += next - first;
    if (next < end)
      throw InputError(message("Row ", long_rows_, " (from 0) has no transaction. Correct or remove it."));
    transactions_.keep_within_limit();
    context_.poll();
  }
}

/// Appends baskets to the store. It drops repeated items and counts the others on the way.
void BasketReader::append(std::span<const Index> starts, std::span<const Item> items) {
  seen_.resize(coder_.size());
  std::vector<Index> ends(starts.size() - 1);
  std::vector<Item> distinct(items.size());
  Index kept = 0;
  for (std::size_t row = 0; row < ends.size(); ++row) {
    const Index basket = store_->size() + static_cast<Index>(row);
    const Index before = kept;
    for (const Item item : items.subspan(starts[row] - starts.front(), starts[row + 1] - starts[row])) {
      if (item == ItemCoder::no_item || std::exchange(seen_[item].last_basket, basket) == basket) continue;
      ++seen_[item].count;
      distinct[kept++] = item;
    }
    empty_baskets_ += kept == before ? 1 : 0;
    ends[row] = store_->items.size() + kept;
  }
  store_->items.append(distinct.data(), kept);
  store_->starts.append(ends.data(), std::ssize(ends));
  memory_ = {};
  if (store_->is_on_disk() || store_->bytes() > budget_.available() / 2) {
    store_->items.move_to_disk();
    store_->starts.move_to_disk();
  } else {
    memory_ = budget_.reserve(store_->bytes(), "the baskets");
  }
  context_.poll();
}

std::shared_ptr<BasketStore> BasketReader::finish(std::span<const std::string> excluded, bool may_be_integers) {
  if (long_rows_ > 0) transactions_.drain([&](auto starts, auto items) { append(starts, items); });
  Vocabulary vocabulary;
  vocabulary.baskets = store_->size();
  vocabulary.empty_baskets = empty_baskets_;
  std::vector<Item> name_of_number;
  vocabulary.names = coder_.names(may_be_integers, name_of_number);

  std::vector<Index> counts(coder_.size());  // It is indexed by name.
  for (Item number = 0; number < coder_.size(); ++number) counts[name_of_number[number]] = seen_[number].count;
  for (const std::string& name : excluded) {
    if (const std::optional<Item> item = vocabulary.names.find(name)) counts[*item] = 0;
  }
  assign_codes(vocabulary, counts);
  recode(context_, *store_, std::move(vocabulary), name_of_number);
  unite_with_ranks(context_, *store_, may_be_integers);
  return store_;
}

}  // namespace orefold
