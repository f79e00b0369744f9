#pragma once

// This header mines frequent itemsets and association rules. docs/itemsets.md defines the terms and the order of the
// results.

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "orefold/config.hpp"

struct ArrowArrayStream;

namespace orefold {

class BasketStore;

/// Holds baskets of items, which are read once and can be mined any number of times, by any number of threads. What
/// exceeds half of the memory limit is kept in temporary files. Copies share the baskets.
class Baskets {
 public:
  /// Basket b has the items from starts[b] up to starts[b + 1].
  Baskets(std::span<const std::int64_t> starts, std::span<const std::int64_t> items, const Config& config = {});

  /// Takes over a stream of record batches. They have one column of lists, each of which is a basket, or a column of
  /// transactions and one of items. Both are integers or text.
  static Baskets from_arrow(ArrowArrayStream* stream, std::span<const std::string> excluded_items = {},
                            const Config& config = {});

  std::int64_t size() const;

 private:
  friend struct BasketAccess;

  explicit Baskets(std::shared_ptr<const BasketStore> store) : store_(std::move(store)) {}

  std::shared_ptr<const BasketStore> store_;
};

namespace itemsets {

enum class Kind : std::uint8_t { all, closed, maximal };
enum class Algorithm : std::uint8_t { automatic, apriori, eclat };

/// Exactly one of `min_support` and `min_count` must be set.
struct Options {
  std::optional<double> min_support{};
  std::optional<std::int64_t> min_count{};
  std::optional<std::int64_t> max_len{};
  Kind kind = Kind::all;
  Algorithm algorithm = Algorithm::automatic;
};

struct RuleOptions {
  std::optional<double> min_support{};
  std::optional<std::int64_t> min_count{};
  double min_confidence = 0.8;
  std::optional<double> min_lift{};
  std::optional<std::int64_t> max_len{};  ///< It counts the items of both sides together.
  std::optional<std::int64_t> max_consequent_len = 1;
  /// If this has items, they are the only consequent. An integer is given in digits.
  std::vector<std::string> consequent{};
  std::optional<std::int64_t> top{};
};

using Items = std::vector<std::variant<std::int64_t, std::string>>;

struct Itemset {
  Items items;
  std::int64_t count = 0;
  double support = 0;
};

struct Rule {
  Items antecedent;
  Items consequent;
  std::int64_t count = 0;
  double support = 0;
  double confidence = 0;
  double lift = 0;
  double leverage = 0;
  double conviction = 0;
};

/// Holds a result, whose rows are itemsets or rules. Copies share the rows.
template <class Row>
class Table {
 public:
  struct Rows;

  explicit Table(std::shared_ptr<const Rows> rows) : rows_(std::move(rows)) {}

  std::int64_t size() const;

  /// Throws an InputError if `row` is out of range.
  Row operator[](std::int64_t row) const;

  /// Exports a stream with a column for each member of Row. The stream may outlive the table.
  void to_arrow(ArrowArrayStream* out, const Config& config = {}) const;

 private:
  std::shared_ptr<const Rows> rows_;
};

Table<Itemset> frequent(const Baskets& baskets, const Options& options, const Config& config = {});
Table<Rule> rules(const Baskets& baskets, const RuleOptions& options, const Config& config = {});

}  // namespace itemsets
}  // namespace orefold
