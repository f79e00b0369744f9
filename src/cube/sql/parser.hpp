#pragma once

// A query as it was written. docs/sql.md describes the language.

#include <optional>

#include "cube/sql/tokens.hpp"

namespace orefold::cube::sql {

inline constexpr int max_depth = 60;
inline constexpr Index max_grouping_sets = 4096;

struct Node {
  enum class Kind : std::uint8_t {
    name,
    number,
    text,
    keyword,    ///< null, true or false.
    star,       ///< In count(*).
    operation,  ///< `text` is its symbol or keyword. A CASE has its operand, its pairs and its ELSE.
    call,       ///< A FILTER's condition follows the arguments.
    cast,       ///< `text` is the type.
  };

  Kind kind;
  std::string text;
  Where where;
  std::vector<Node> children{};
  bool is_distinct = false;
  bool has_filter = false;
  bool is_qualified = false;  ///< A name after `facts.` is a column, and never an alias.
  int depth = 1;
};

struct Statement {
  struct Item {
    Node expression;
    std::optional<std::string> alias;
  };

  struct Order {
    Node expression;
    bool is_descending;
    bool nulls_first;
  };

  /// Positions in `group_terms`.
  using Set = std::vector<int>;

  bool is_distinct = false;
  std::vector<Item> items;
  std::optional<Node> where;
  bool groups_by_all = false;
  std::vector<Node> group_terms;
  std::vector<Set> sets;  ///< Empty without GROUP BY.
  std::optional<Node> having;
  std::vector<Order> order;  ///< A star stands for ALL.
  std::optional<Index> limit;
  Index offset = 0;
};

Statement parse_statement(std::string_view query);
Node parse_expression(std::string_view text);

}  // namespace orefold::cube::sql
