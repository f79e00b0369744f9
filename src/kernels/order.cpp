#include "kernels/order.hpp"

#include "core/host_array.hpp"
#include "kernels/keyed/cpu_blocks.hpp"

namespace orefold {
namespace {

class Orderer {
 public:
  /// Things whose keys agree before `word`.
  struct Tie {
    Index first;
    Index last;
    Index word;
  };

  Orderer(Context& context, std::span<Ranked> all, Index words, const KeyWord& key_word)
      : context_(context),
        all_(all),
        spare_(context.budget(host), std::ssize(all), "sorting the result"),
        words_(words),
        key_word_(key_word) {}

  /// With all the threads. Adds the ties that remain too large for one of them to `large`.
  void order(const Tie& whole, std::vector<Tie>& large) {
    context_.for_ranges(whole.word > 0 ? whole.last - whole.first : 0, 32, [&](Index first, Index last) {
      fetch_keys({whole.first + first, whole.first + last, whole.word});
    });
    sort(&context_, whole);
    if (whole.word + 1 == words_) return;
    std::vector<Tie> stretches;
    for (Index first = whole.first; first < whole.last;) {
      const Index middle = std::min(first + stretch_size, whole.last) - 1;
      const auto equal =
          std::ranges::equal_range(all_.subspan(first, whole.last - first), all_[middle].key, {}, &Ranked::key);
      const Index last = equal.end() - all_.begin();
      const bool is_large = std::ssize(equal) > stretch_size;
      if (is_large) large.push_back({last - std::ssize(equal), last, whole.word + 1});
      stretches.push_back({first, is_large ? last - std::ssize(equal) : last, whole.word});
      first = last;
    }
    context_.pool().run(std::ssize(stretches), [&](Index stretch, int worker) {
      if (worker == 0) context_.poll();
      break_ties(stretches[stretch]);
    });
  }

 private:
  static constexpr Index stretch_size = 1 << 14;

  void fetch_keys(const Tie& tie) const {
    for (Index next = tie.first; next < tie.last; ++next) all_[next].key = key_word_(all_[next].thing, tie.word);
  }

  void sort(Context* context, const Tie& tie) const {
    const auto records = [&](Ranked* array) {
      return keyed::Records{reinterpret_cast<keyed::Word*>(array + tie.first), 2};
    };
    keyed::sort_on_cpu(context, records(all_.data()), records(spare_.data()), tie.last - tie.first, 64);
  }

  void find_ties(const Tie& sorted, std::vector<Tie>& ties) const {
    if (sorted.word + 1 == words_) return;
    for (Index first = sorted.first, last = first; first < sorted.last; first = last) {
      while (last < sorted.last && all_[last].key == all_[first].key) ++last;
      if (last - first > 1) ties.push_back({first, last, sorted.word + 1});
    }
  }

  void break_ties(const Tie& sorted) const {
    std::vector<Tie> ties;
    find_ties(sorted, ties);
    while (!ties.empty()) {
      const Tie tie = ties.back();
      ties.pop_back();
      fetch_keys(tie);
      sort(nullptr, tie);
      find_ties(tie, ties);
    }
  }

  Context& context_;
  std::span<Ranked> all_;
  HostArray<Ranked> spare_;
  Index words_;
  const KeyWord& key_word_;
};

}  // namespace

void order_by_key(Context& context, std::span<Ranked> all, Index words, const KeyWord& key_word) {
  Orderer orderer(context, all, words, key_word);
  std::vector<Orderer::Tie> large{{0, std::ssize(all), 0}};
  while (!large.empty()) {
    const Orderer::Tie tie = large.back();
    large.pop_back();
    orderer.order(tie, large);
  }
}

}  // namespace orefold
