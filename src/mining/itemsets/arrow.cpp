#include "mining/itemsets/arrow.hpp"

#include <numeric>

#include "data/arrow_export.hpp"

namespace orefold::itemsets {
namespace {

constexpr std::string_view result_purpose = "the result";

/// Builds an Arrow table column by column, in batches of equal length. Each batch has its own copy of a column's
/// function.
class TableBuilder {
 public:
  TableBuilder(Context& context, const FoundItemsets& itemsets, Index rows)
      : context_(context), budget_(context.budget(host)), names_(itemsets.vocabulary->names), rows_(rows) {
    // Arrow's usual offsets have 32 bits.
    Index longest_name = 1;
    for (Index item = 0; item < names_.texts.size(); ++item)
      longest_name = std::max(longest_name, std::ssize(names_.texts[item]));
    const Index longest_set = itemsets.levels.empty() ? 1 : itemsets.levels.back().length;
    batch_rows_ = std::clamp<Index>(INT32_MAX / longest_name / longest_set, 1, 1 << 15);
    batches_.resize(divide_up(rows, batch_rows_));
  }

  template <class Value>
  void add_numbers(const char* name, const Value& value_of) {
    using T = std::invoke_result_t<Value&, Index>;
    fields_.push_back({name, std::is_integral_v<T> ? "l" : "g"});
    const auto values = std::make_shared<HostArray<T>>(budget_, rows_, result_purpose);
    for_batches([&](Index batch, Index first, Index last) {
      Value own = value_of;
      for (Index row = first; row < last; ++row) (*values)[row] = own(row);
      batches_[batch].push_back({last - first, {nullptr, values->data() + first}, values});
    });
  }

  template <class Items>
  void add_lists(const char* name, const Items& items_of) {
    fields_.push_back({name, "+l", {{"item", names_.are_text ? "u" : "l"}}});
    const auto lists = std::make_shared<Lists>();
    lists->offsets = {budget_, rows_ + std::ssize(batches_), result_purpose};
    std::vector<ListSizes> starts(batches_.size() + 1);
    for_batches([&](Index batch, Index first, Index last) {
      starts[batch + 1] = measure(items_of, first, last, &lists->offsets[first + batch]);
    });
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    if (names_.are_text) {
      lists->text_offsets = {budget_, starts.back().items + std::ssize(batches_), result_purpose};
      lists->letters = {budget_, starts.back().letters, result_purpose};
    } else {
      lists->integers = {budget_, starts.back().items, result_purpose};
    }
    for_batches([&](Index batch, Index first, Index last) {
      const auto [items, letters] = starts[batch];
      ExportedArray values{starts[batch + 1].items - items, {}, lists};
      values.buffers = names_.are_text ? write_texts(items_of, first, last, &lists->text_offsets[items + batch],
                                                     lists->letters.data() + letters)
                                       : write_integers(items_of, first, last, &lists->integers[items]);
      batches_[batch].push_back({last - first, {nullptr, &lists->offsets[first + batch]}, lists, {std::move(values)}});
    });
  }

  void finish(ArrowArrayStream* out) {
    const Index count = std::ssize(batches_);
    export_batches(
        std::move(fields_), count, [batches = std::move(batches_)](Index batch) { return batches[batch]; }, out);
  }

 private:
  /// Owns the buffers of a list column. Each batch's offsets start from zero, so it has one more offset than values.
  struct Lists {
    HostArray<std::int32_t> offsets;
    HostArray<std::int64_t> integers;
    HostArray<std::int32_t> text_offsets;
    HostArray<char> letters;
  };

  struct ListSizes {
    Index items = 0;
    Index letters = 0;

    ListSizes operator+(const ListSizes& other) const { return {items + other.items, letters + other.letters}; }
  };

  void for_batches(const std::function<void(Index, Index, Index)>& work) {
    context_.run(std::ssize(batches_), [&](Index batch, int /*worker*/) {
      work(batch, batch * batch_rows_, std::min((batch + 1) * batch_rows_, rows_));
    });
  }

  template <class Items>
  ListSizes measure(Items items_of, Index first, Index last, std::int32_t* offsets) const {
    ListSizes size;
    *offsets = 0;
    for (Index row = first; row < last; ++row) {
      const ItemSpan items = items_of(row);
      size.items += std::ssize(items);
      *++offsets = static_cast<std::int32_t>(size.items);
      if (!names_.are_text) continue;
      for (const Item item : items) size.letters += std::ssize(names_.texts[item]);
    }
    if (size.letters > INT32_MAX) throw LimitError("The items of one itemset exceed Arrow's limit of 2 GB of text.");
    return size;
  }

  template <class Items>
  std::vector<const void*> write_integers(Items items_of, Index first, Index last, std::int64_t* out) const {
    std::int64_t* next = out;
    for (Index row = first; row < last; ++row) {
      for (const Item item : items_of(row)) *next++ = names_.integers[item];
    }
    return {nullptr, out};
  }

  template <class Items>
  std::vector<const void*> write_texts(Items items_of, Index first, Index last, std::int32_t* offsets,
                                       char* letters) const {
    std::int32_t* offset = offsets;
    char* next = letters;
    *offset = 0;
    for (Index row = first; row < last; ++row) {
      for (const Item item : items_of(row)) {
        next = std::ranges::copy(names_.texts[item], next).out;
        *++offset = static_cast<std::int32_t>(next - letters);
      }
    }
    return {nullptr, offsets, letters};
  }

  Context& context_;
  Budget& budget_;
  const ItemNames& names_;
  Index rows_;
  Index batch_rows_;
  std::vector<ExportedField> fields_;
  std::vector<std::vector<ExportedArray>> batches_;
};

}  // namespace

void to_arrow(Context& context, const FoundItemsets& itemsets, ArrowArrayStream* out) {
  TableBuilder table(context, itemsets, itemsets.size());
  const auto column = [&](auto part_of) {
    return [&itemsets, part_of, level = Index{0}](Index row) mutable { return part_of(itemsets.at(row, level)); };
  };
  const Index baskets = itemsets.vocabulary->baskets;
  table.add_lists("items", column([](const FoundItemsets::Entry& entry) { return entry.items; }));
  table.add_numbers("count", column([](const FoundItemsets::Entry& entry) { return entry.count; }));
  table.add_numbers("support", column([=](const FoundItemsets::Entry& entry) { return ratio(entry.count, baskets); }));
  table.finish(out);
}

void to_arrow(Context& context, const FoundRules& found, ArrowArrayStream* out) {
  TableBuilder table(context, found.itemsets, found.rules.size());
  table.add_lists("antecedent", [&](Index row) { return found.itemsets[found.rules[row].antecedent].items; });
  table.add_lists("consequent", [&](Index row) { return found.itemsets[found.rules[row].consequent].items; });
  table.add_numbers("count", [&](Index row) { return found.rules[row].count(); });
  const auto add_figure = [&](const char* name, double (RuleCounts::*figure)() const) {
    table.add_numbers(name, [&](Index row) { return (found.counts_of(found.rules[row]).*figure)(); });
  };
  add_figure("support", &RuleCounts::support);
  add_figure("confidence", &RuleCounts::confidence);
  add_figure("lift", &RuleCounts::lift);
  add_figure("leverage", &RuleCounts::leverage);
  add_figure("conviction", &RuleCounts::conviction);
  table.finish(out);
}

}  // namespace orefold::itemsets
