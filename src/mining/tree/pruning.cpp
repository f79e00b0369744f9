#include "mining/tree/pruning.hpp"

#include <algorithm>

namespace orefold::tree {

void keep_best(Node& root, Index leaves) {
  if (leaves == Options::unlimited) return;
  struct Waiting {
    double gain;
    Index arrival;
    Node* node;

    bool operator<(const Waiting& other) const {
      return std::pair(gain, other.arrival) < std::pair(other.gain, arrival);
    }
  };
  std::priority_queue<Waiting> waiting;
  Index arrivals = 0;
  const auto enter = [&](Node& node) {
    if (!node.is_leaf()) waiting.push({node.gain, arrivals++, &node});
  };
  enter(root);
  for (Index splits = 0; !waiting.empty(); ++splits) {
    Node& node = *waiting.top().node;
    waiting.pop();
    if (splits + 1 < leaves) {
      enter(*node.left);
      enter(*node.right);
    } else {
      node.cut();
    }
  }
}

/// Works from the leaves up. A node's link absorbs those below it that are at least as strong, as they cannot be pruned
/// before it.
std::vector<Link> links_of(Node& root) {
  const auto is_weaker = [](const Link& one, const Link& other) {
    return std::tuple(one.alpha(), one.gain) < std::tuple(other.alpha(), other.gain);
  };
  std::vector<std::vector<Link>> heaps;  // There is a heap for each subtree whose parent is yet to come.
  const std::vector<Node*> order = preorder(root);
  for (auto node = order.rbegin(); node != order.rend(); ++node) {
    if ((*node)->is_leaf()) {
      heaps.emplace_back();
      continue;
    }
    std::vector<Link> smaller = std::move(heaps.back());
    heaps.pop_back();
    std::vector<Link>& heap = heaps.back();
    if (smaller.size() > heap.size()) std::swap(smaller, heap);
    const auto push = [&](const Link& link) {
      heap.push_back(link);
      std::ranges::push_heap(heap, is_weaker);
    };
    std::ranges::for_each(smaller, push);
    Link own{*node, (*node)->gain, 1};
    for (; !heap.empty() && heap.front().alpha() >= own.alpha(); heap.pop_back()) {
      std::ranges::pop_heap(heap, is_weaker);
      own.gain += heap.back().gain;
      own.splits += heap.back().splits;
    }
    push(own);
  }
  std::ranges::sort_heap(heaps.front(), is_weaker);
  return std::move(heaps.front());
}

Model pruned_model(GrowingTree& tree, const Quantiser& quantiser) {
  const Options& options = tree.options();
  keep_best(tree.root(), options.max_leaf_nodes);
  if (options.ccp_alpha > 0) {
    const auto weight = static_cast<double>(weight_of(tree.root().totals));
    for (const Link& link : links_of(tree.root())) {
      if (link.alpha() / weight <= options.ccp_alpha) link.node->cut();
    }
  }
  return model_of(preorder(tree.root()), quantiser);
}

}  // namespace orefold::tree
