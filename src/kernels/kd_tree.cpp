#include "kernels/kd_tree.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "kernels/distance.hpp"

namespace orefold {

/// Builds the tree by splitting each node's rows in half along the column of greatest sampled variance.
template <class T>
class KdTree<T>::Builder {
 public:
  Builder(Context& context, KdTree& tree, const T* rows, std::span<KeyedRow> order)
      : context_(context), tree_(tree), values_(rows), order_(order), columns_(tree.columns_) {}

  /// Splits the upper levels one at a time, until there are enough subtrees to share among the threads.
  void build() {
    constexpr Index most_leaves_in_a_task = 512;
    std::vector<Node> nodes{{0, tree_.leaves()}};
    std::size_t level = 0;
    for (; nodes[level].last - nodes[level].first > most_leaves_in_a_task; level = 2 * level + 1) {
      for_each(std::span(nodes).subspan(level), [&](const Node& node) { split(node); });
      for (std::size_t parent = level; parent <= 2 * level; ++parent) {
        nodes.insert(nodes.end(), {nodes[parent].left(), nodes[parent].right()});
      }
    }
    for_each(std::span(nodes).subspan(level), [&](const Node& node) { build(node); });
    while (level > 0) join_children(nodes[--level]);
  }

 private:
  void for_each(std::span<const Node> nodes, const auto& work) {
    context_.run(std::ssize(nodes), [&](Index task, int /*worker*/) { work(nodes[task]); });
  }

  std::span<KeyedRow> rows_of(const Node& node) const {
    const Index first = node.first * leaf_rows;
    return order_.subspan(first, std::min(node.last * leaf_rows, std::ssize(order_)) - first);
  }

  T value(const KeyedRow& entry, Index column) const { return values_[entry.row * columns_ + column]; }

  Index widest_column(std::span<const KeyedRow> rows) const {
    constexpr std::size_t sampled = 64;
    std::array<double, most_columns> sums{};
    std::array<double, most_columns> squares{};
    double count = 0;
    for (std::size_t place = 0; place < rows.size(); place += rows.size() / sampled + 1, ++count) {
      for (Index column = 0; column < columns_; ++column) {
        const double offset = double{value(rows[place], column)} - value(rows.front(), column);
        sums[column] += offset;
        squares[column] += offset * offset;
      }
    }
    for (Index column = 0; column < columns_; ++column) squares[column] -= sums[column] * sums[column] / count;
    return std::max_element(squares.begin(), squares.begin() + columns_) - squares.begin();
  }

  void split(const Node& node) {
    const std::span<KeyedRow> rows = rows_of(node);
    const Index column = widest_column(rows);
    for (KeyedRow& entry : rows) entry.key = value(entry, column);
    std::nth_element(rows.begin(), rows.begin() + std::ssize(rows_of(node.left())), rows.end());
  }

  void build(const Node& node) {
    if (node.is_leaf()) return fill_leaf(node);
    split(node);
    build(node.left());
    build(node.right());
    join_children(node);
  }

  /// A short leaf's tile repeats its last row.
  void fill_leaf(const Node& leaf) {
    const std::span<KeyedRow> rows = rows_of(leaf);
    for (Index column = 0; column < columns_; ++column) {
      const std::span tile(&tree_.tiles_[(leaf.first * columns_ + column) * leaf_rows], leaf_rows);
      for (std::size_t place = 0; place < tile.size(); ++place) {
        tile[place] = value(rows[std::min(place, rows.size() - 1)], column);
      }
      tree_.box(leaf)[column] = std::ranges::min(tile);
      tree_.box(leaf)[columns_ + column] = std::ranges::max(tile);
    }
    std::ranges::transform(rows, &tree_.rows_[leaf.first * leaf_rows], &KeyedRow::row);
    tree_.first_rows_[leaf.number()] = std::ranges::min(rows, {}, &KeyedRow::row).row;
  }

  void join_children(const Node& node) {
    const T* left = tree_.box(node.left());
    const T* right = tree_.box(node.right());
    for (Index column = 0; column < columns_; ++column) {
      tree_.box(node)[column] = std::min(left[column], right[column]);
      tree_.box(node)[columns_ + column] = std::max(left[columns_ + column], right[columns_ + column]);
    }
    const HostArray<Index>& first_rows = tree_.first_rows_;
    first_rows[node.number()] = std::min(first_rows[node.left().number()], first_rows[node.right().number()]);
  }

  Context& context_;
  KdTree& tree_;
  const T* values_;
  std::span<KeyedRow> order_;
  Index columns_;
};

/// The search for one query. While it looks for the nearest rows, the list is a heap with its farthest entry in front.
template <class T>
template <class MetricTerms>
class KdTree<T>::Search {
 public:
  Search(const KdTree& tree, const Query& query, const MetricTerms& terms)
      : tree_(tree),
        kernels_(*cpu_kernels(query.context.instruction_set()).template rows<T>().screens),
        query_(query),
        terms_(terms) {}

  Index nearest(std::span<KeyedRow> list) {
    list_ = list;
    std::ranges::fill(list_, no_entry());
    if (tree_.leaves() > 0) visit({0, tree_.leaves()});
    std::sort(list_.begin(), list_.end());
    return measured_;
  }

  Index within(const Node& node, double ceiling, std::vector<KeyedRow>& found) {
    if (least_key_in(node) > ceiling) return measured_;
    if (node.is_leaf()) {
      measure(node.first, ceiling, [&](const KeyedRow& entry) { found.push_back(entry); });
      return measured_;
    }
    within(node.left(), ceiling, found);
    return within(node.right(), ceiling, found);
  }

 private:
  /// Rounding keeps order, so the box's key needs no margin, unless it has powers.
  double least_key_in(const Node& node) const {
    const Index columns = tree_.columns_;
    const T* box = tree_.box(node);
    std::array<double, most_columns> corner;  // NOLINT(*-member-init): filled up to `columns`.
    for (Index column = 0; column < columns; ++column)
      corner[column] = std::min<double>(std::max<double>(query_.values[column], box[column]), box[columns + column]);
    if constexpr (is_squared) return squared_distance(query_.values, corner.data(), columns);
    const double key = terms_.key(query_.values, corner.data(), columns);
    return query_.measure.metric == Metric::minkowski ? key * (1 - 1e-9) : key;
  }

  /// Returns a lower bound on the node's entries.
  KeyedRow best_in(const Node& node) const { return {least_key_in(node), tree_.first_rows_[node.number()]}; }

  void visit(const Node& node) {
    if (node.is_leaf()) {
      return measure(node.first, list_.front().key, [&](const KeyedRow& entry) {
        if (entry < list_.front()) replace_farthest(entry);
      });
    }
    const KeyedRow left = best_in(node.left());
    const KeyedRow right = best_in(node.right());
    const bool starts_left = left < right;
    if ((starts_left ? left : right) < list_.front()) visit(starts_left ? node.left() : node.right());
    if ((starts_left ? right : left) < list_.front()) visit(starts_left ? node.right() : node.left());
  }

  /// Calls `use` with the leaf's entries that are under a ceiling, which may fall meanwhile.
  void measure(Index leaf, const double& ceiling, const auto& use) {
    ++measured_;
    std::array<double, leaf_rows> keys;  // NOLINT(*-member-init): filled by the kernel.
    const T* tile = &tree_.tiles_[leaf * leaf_rows * tree_.columns_];
    if constexpr (is_squared) {
      kernels_.measure_tile(query_.values, tile, tree_.columns_, keys.data());
    } else {
      measure_tile(query_.context.instruction_set(), query_.measure, query_.values, tile, tree_.columns_, keys.data());
    }
    const Index count = std::min(leaf_rows, tree_.rows_.size() - leaf * leaf_rows);
    for (Index place = 0; place < count; ++place) {
      if (keys[place] <= ceiling) use(KeyedRow{keys[place], tree_.rows_[leaf * leaf_rows + place]});
    }
  }

  void replace_farthest(const KeyedRow& entry) {
    std::size_t place = 0;
    for (std::size_t child = 1; child < list_.size(); place = child, child = 2 * child + 1) {
      if (child + 1 < list_.size() && list_[child] < list_[child + 1]) ++child;
      if (!(entry < list_[child])) break;
      list_[place] = list_[child];
    }
    list_[place] = entry;
  }

  static constexpr bool is_squared = std::is_same_v<MetricTerms, Terms<Metric::euclidean>>;

  const KdTree& tree_;
  const ScreenKernels<T>& kernels_;
  const Query& query_;
  MetricTerms terms_;
  std::span<KeyedRow> list_;
  Index measured_ = 0;
};

template <class T>
Index KdTree<T>::bytes(Index rows, Index columns) {
  return round_up(rows, leaf_rows) * ((columns + 2) * Index{sizeof(T)} + Index{sizeof(KeyedRow) + sizeof(Index) + 1});
}

template <class T>
KdTree<T>::KdTree(Context& context, const T* rows, Index count, Index columns) : columns_(columns) {
  constexpr auto purpose = "a k-d tree";
  Budget& budget = context.budget(host);
  const HostArray<KeyedRow> order(budget, count, purpose);
  Index present = 0;
  for (Index row = 0; row < count; ++row) {
    if (!is_missing(rows[row * columns])) order[present++] = {0, row};
  }
  rows_ = HostArray<Index>(budget, present, purpose);
  tiles_ = HostArray<T>(budget, leaves() * leaf_rows * columns, purpose);
  boxes_ = HostArray<T>(budget, 4 * leaves() * columns, purpose);
  first_rows_ = HostArray<Index>(budget, 2 * leaves(), purpose);
  if (present > 0) Builder(context, *this, rows, std::span(order.data(), present)).build();
}

template <class T>
Index KdTree<T>::find(const Query& query, std::span<KeyedRow> list) const {
  Index measured = 0;
  query.measure.visit([&]<class MetricTerms>(const MetricTerms& terms) {
    measured = Search<MetricTerms>(*this, query, terms).nearest(list);
  });
  return measured;
}

template <class T>
Index KdTree<T>::find_within(const Query& query, double ceiling, std::vector<KeyedRow>& found) const {
  Index measured = 0;
  found.clear();
  query.measure.visit([&]<class MetricTerms>(const MetricTerms& terms) {
    if (leaves() > 0) measured = Search<MetricTerms>(*this, query, terms).within({0, leaves()}, ceiling, found);
  });
  return measured;
}

template class KdTree<float>;
template class KdTree<double>;

}  // namespace orefold
