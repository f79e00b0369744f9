#pragma once

// The parser gives the syntax tree of a query as it was written. docs/sql.md describes the language.

#include <optional>

#include "cube/sql/tokens.hpp"

namespace orefold::cube::sql {

inline constexpr int max_depth = 60;
inline constexpr Index max_grouping_sets = 4096;

/// This is a node of an expression's syntax tree, before names and types are resolved.
struct SyntaxNode {
  enum class Kind : std::uint8_t {
    name,
    number,
    text,
    keyword,    ///< It is null, true or false.
    star,       ///< It occurs in count(*).
    operation,  ///< `text` is its symbol or keyword. A CASE has its operand, its pairs and its ELSE.
    call,       ///< A FILTER's condition follows the arguments.
    cast,       ///< `text` is the type.
  };

  Kind kind;
  std::string text;
  QueryLocation location;
  std::vector<SyntaxNode> children{};
  bool is_distinct = false;
  bool has_filter = false;
  bool is_qualified = false;  ///< A name after its table's is a column, and never an alias.
  int depth = 1;
};

/// Holds the clauses of a parsed SELECT.
struct Statement {
  struct Item {
    SyntaxNode expression;
    std::optional<std::string> alias;
  };

  struct Order {
    SyntaxNode expression;
    bool is_descending;
    bool nulls_first;
  };

  /// A grouping set lists positions in `group_terms`.
  using Set = std::vector<int>;

  bool is_distinct = false;
  std::vector<Item> items;
  std::optional<SyntaxNode> where;
  bool groups_by_all = false;
  std::vector<SyntaxNode> group_terms;
  std::vector<Set> sets;  ///< It is empty without GROUP BY.
  std::optional<SyntaxNode> having;
  std::vector<Order> order;  ///< A star stands for ALL.
  std::optional<Index> limit;
  Index offset = 0;
};

/// This is what a query calls the cube's rows, in lower case.
struct TableName {
  std::string schema = "main";
  std::string name = "facts";
};

Statement parse_statement(std::string_view query, const TableName& table, const Parameters& parameters);
SyntaxNode parse_expression(std::string_view text);

}  // namespace orefold::cube::sql
