#include "cube/dictionary.hpp"

#include <algorithm>
#include <numeric>

#include "core/message.hpp"
#include "orefold/error.hpp"

namespace orefold::cube {
namespace {

/// Merges the members into `into`, and returns each dictionary's codes there, except for NULL's.
template <class List>
std::vector<std::vector<Integer>> merge_members(std::span<const SharedDictionary> dictionaries, List Dictionary::* list,
                                                Dictionary& into) {
  using Member = std::remove_cvref_t<decltype((into.*list)[0])>;
  std::vector<Member> all;
  for (const SharedDictionary& dictionary : dictionaries) {
    std::vector<Member> own(dictionary->null_code());
    for (Index code = 0; code < std::ssize(own); ++code) own[code] = ((*dictionary).*list)[code];
    std::vector<Member> merged;
    merged.reserve(all.size() + own.size());
    std::ranges::set_union(all, own, std::back_inserter(merged));
    all = std::move(merged);
  }
  for (const Member& member : all) (into.*list).push_back(member);

  std::vector<std::vector<Integer>> codes;
  for (const SharedDictionary& dictionary : dictionaries) {
    std::vector<Integer>& own = codes.emplace_back();
    for (Index code = 0; code < std::ssize(all) && std::ssize(own) < dictionary->null_code(); ++code) {
      if (all[code] == ((*dictionary).*list)[std::ssize(own)]) own.push_back(code);
    }
  }
  return codes;
}

}  // namespace

SharedDictionary share_dictionary(Budget& budget, const Axis& axis, Dictionary dictionary) {
  dictionary.memory = budget.reserve(dictionary.bytes(), message("the distinct values of '", axis.name, "'"));
  return std::make_shared<Dictionary>(std::move(dictionary));
}

MergedDictionary merge_dictionaries(Budget& budget, const Axis& axis, std::span<const SharedDictionary> dictionaries) {
  Index codes = 0;
  for (const SharedDictionary& dictionary : dictionaries) codes += dictionary->size();
  MergedDictionary result{nullptr, {}, budget.reserve(8 * codes, message("the distinct values of '", axis.name, "'"))};
  if (dictionaries.size() == 1) {
    result.all = dictionaries.front();
    std::vector<Integer>& same = result.codes.emplace_back(codes);
    std::iota(same.begin(), same.end(), 0);
    return result;
  }
  Dictionary all;
  result.codes = axis.type.kind == Kind::text ? merge_members(dictionaries, &Dictionary::texts, all)
                                              : merge_members(dictionaries, &Dictionary::ordinals, all);
  for (std::size_t number = 0; number < dictionaries.size(); ++number) {
    if (!dictionaries[number]->has_null) continue;
    all.has_null = true;
    result.codes[number].push_back(all.null_code());
  }
  result.all = share_dictionary(budget, axis, std::move(all));
  return result;
}

int key_bits(Mask dimensions, std::span<const Index> sizes) {
  int bits = 0;
  for (Index axis = 0; axis < std::ssize(sizes); ++axis)
    bits += covers(dimensions, bit(axis)) ? code_bits(sizes[axis]) : 0;
  return bits;
}

void require_key_fits(const Schema& schema, std::span<const Index> sizes) {
  int bits = 0;
  for (const Mask base : schema.bases) bits = std::max(bits, key_bits(base, sizes));
  if (bits <= max_key_bits) return;
  const auto widest = std::ranges::max_element(sizes) - sizes.begin();
  throw LimitError(message("The dimensions need a key of ", bits, " bits, and the limit is ", max_key_bits,
                           ". Leave some out, or give them fewer values: '", schema.axes[widest].name, "' has ",
                           sizes[widest], "."));
}

}  // namespace orefold::cube
