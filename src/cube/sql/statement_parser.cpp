#include <algorithm>
#include <charconv>

#include "core/message.hpp"
#include "cube/sql/expression_parser.hpp"
#include "cube/types.hpp"

namespace orefold::cube::sql {
namespace {

using Set = Statement::Set;
using Sets = std::vector<Set>;

constexpr std::size_t max_set_terms = 256;

/// Parses the clauses of a SELECT, and expands ROLLUP and CUBE into grouping sets.
class StatementParser final : ExpressionParser {
 public:
  using ExpressionParser::ExpressionParser;

  Statement parse() {
    if (!accept("select")) fail_expecting("SELECT", {"SELECT"});
    statement_.is_distinct = accept("distinct");
    if (!statement_.is_distinct) accept("all");
    select_list();
    if (!accept("from")) fail_expecting("FROM facts");
    table();
    if (accept("where")) statement_.where = expression();
    if (accept("group")) group_by();
    if (accept("having")) statement_.having = expression();
    if (accept("order")) order_by();
    if (accept("limit")) statement_.limit = row_count();
    if (accept("offset")) statement_.offset = row_count();
    if (!statement_.limit && accept("limit")) statement_.limit = row_count();
    finish({"WHERE", "GROUP", "HAVING", "ORDER", "LIMIT", "OFFSET", "DESC"});
    return std::move(statement_);
  }

 private:
  void select_list() {
    do {
      Statement::Item item{expression(), std::nullopt};
      // A misspelt FROM would pass for an alias.
      if (next_is("facts", 1) && !next_is("as") && !next_is(",") && !next_is("from")) fail_expecting("FROM", {"FROM"});
      if (accept("as") || next_is_name()) item.alias = name();
      statement_.items.push_back(std::move(item));
    } while (accept(",") && !next_is("from"));
  }

  void group_by() {
    expect("by");
    statement_.groups_by_all = accept("all");
    if (statement_.groups_by_all) return;
    statement_.sets = {{}};
    do {
      const QueryLocation location = peek().location;
      statement_.sets = product(statement_.sets, grouping_element(), location);
    } while (accept(","));
  }

  Sets grouping_element() {
    const DepthGuard level(*this);
    const QueryLocation location = peek().location;
    const bool is_cube = next_is("cube");
    if (next_is("(", 1) && (accept("rollup") || accept("cube"))) {
      expect("(");
      Sets sets{{}};
      do {
        const Set terms = term_or_list();
        if (is_cube) {
          sets = product(sets, {terms, {}}, location);
        } else {
          sets.insert(sets.begin(), product({sets.front()}, {terms}, location).front());
          require_few(sets.size(), location);
        }
      } while (accept(","));
      expect(")");
      return sets;
    }
    if (!next_is("sets", 1) || !accept("grouping")) return {term_or_list()};
    expect("sets");
    expect("(");
    Sets sets;
    do {
      std::ranges::move(grouping_element(), std::back_inserter(sets));
      require_few(sets.size(), location);
    } while (accept(","));
    expect(")");
    return sets;
  }

  /// Returns whether the bracket that comes next holds a list, and does not just start an expression.
  bool next_is_list() const {
    if (!next_is("(")) return false;
    for (std::size_t ahead = 1, open = 1; open > 0 && peek(ahead).kind != Token::Kind::end; ++ahead) {
      if (open == 1 && (next_is(",", ahead) || (ahead == 1 && next_is(")", ahead)))) return true;
      if (next_is("(", ahead)) ++open;
      if (next_is(")", ahead)) --open;
    }
    return false;
  }

  Set term_or_list() {
    const bool is_list = next_is_list() && accept("(");
    Set set;
    if (is_list && accept(")")) return set;
    do {
      set.push_back(static_cast<int>(statement_.group_terms.size()));
      statement_.group_terms.push_back(expression());
    } while (is_list && accept(","));
    if (is_list) expect(")");
    return set;
  }

  static void require_few(std::size_t sets, const QueryLocation& location) {
    if (sets <= max_grouping_sets) return;
    location.reject(message("The query has more than ", max_grouping_sets, " grouping sets, which is the limit."));
  }

  static Sets product(const Sets& left, const Sets& right, const QueryLocation& location) {
    require_few(left.size() * right.size(), location);
    Sets sets;
    for (const Set& first : left) {
      for (const Set& second : right) {
        Set& both = sets.emplace_back(first);
        both.insert(both.end(), second.begin(), second.end());
        if (both.size() > max_set_terms)
          location.reject(message("A grouping set can list ", max_set_terms, " terms at most."));
      }
    }
    return sets;
  }

  void order_by() {
    expect("by");
    do {
      SyntaxNode node = next_is("all") ? SyntaxNode{SyntaxNode::Kind::star, "*", take().location} : expression();
      const bool is_descending = !accept("asc") && accept("desc");
      const bool nulls_first = accept("nulls") && !accept("last");
      if (nulls_first) expect("first");
      statement_.order.push_back({std::move(node), is_descending, nulls_first});
    } while (accept(","));
  }

  Index row_count() {
    const std::string& text = peek().value;
    Index count = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
    if (peek().kind != Token::Kind::number || error != std::errc{} || end != text.data() + text.size()) {
      fail_expecting("a number of rows");
    }
    take();
    return count;
  }

  Statement statement_;
};

}  // namespace

Statement parse_statement(std::string_view query, const TableName& table, const Parameters& parameters) {
  return StatementParser(query, table, parameters).parse();
}

}  // namespace orefold::cube::sql
