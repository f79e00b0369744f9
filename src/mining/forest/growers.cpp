#include "mining/forest/growers.hpp"

#include <numeric>

#include "mining/tree/binned/binned_grower.hpp"
#include "mining/tree/entries/entry_grower.hpp"

namespace orefold::forest {
namespace {

using tree::GrowingTree;

tree::NodeRowsPass gathering_pass(const Dataset& data, const tree::Quantiser& quantiser) {
  return {{}, quantiser, data.type(), true};
}

/// Gives each thread one whole tree after another. `data` is a BinnedRowsView or EntryRows.
template <class Rows>
void grow_on_threads(Context& context, const ForestPlan& plan, const Rows& data, std::span<const TreeDraws> draws,
                     std::span<const Index> positions, const TakeTree& take) {
  const int workers = workers_with_room(context, plan, plan.rows);
  std::vector<std::optional<tree::Sample>> samples(workers);
  context.run(std::ssize(positions), workers, [&](Index task, int worker) {
    const Index position = positions[task];
    tree::Sample& sample =
        samples[worker] ? *samples[worker] : samples[worker].emplace(context.budget(host), plan.quantiser, data);
    const tree::RootSums sums = sample.draw(draws[position].rows);
    if (sums.rows() == 0) return;
    GrowingTree tree(context, plan.options, plan.columns, draws[position].root, sums);
    tree::NodeSplitter(context, plan.quantiser, true, worker).grow(tree, {&tree.root(), &sample, 0});
    take(position, tree);
  });
}

std::vector<Index> all_positions(std::span<const TreeDraws> draws) {
  std::vector<Index> positions(draws.size());
  std::iota(positions.begin(), positions.end(), 0);
  return positions;
}

/// Grows whole trees from the entries of all the rows, on the host.
class EntryForestGrower final : public ForestGrower {
 public:
  EntryForestGrower(Context& context, const ForestPlan& plan, std::unique_ptr<tree::EntryRows> rows)
      : context_(context), plan_(plan), rows_(std::move(rows)) {}

  bool works_alone() const override { return true; }

  void grow(std::span<const TreeDraws> draws, const TakeTree& take) override {
    grow_on_threads(context_, plan_, *rows_, draws, all_positions(draws), take);
  }

 private:
  Context& context_;
  const ForestPlan& plan_;
  std::unique_ptr<tree::EntryRows> rows_;
};

/// Gives each thread a whole tree at a time, or gives many trees at once to a GPU.
class ResidentGrower final : public ForestGrower {
 public:
  ResidentGrower(Dataset& data, const ForestPlan& plan, Index rows, Place place)
      : context_(data.context()), plan_(plan) {
    tree::NodeRowsPass pass = gathering_pass(data, plan.quantiser);
    pass.flat_tree.nodes.items.resize(1);
    pass.slots = {0};
    pass.sizes = {rows};
    context_.begin_stage("Gathering", 1);
    // The working memory is reserved first, because a pass may take what is spare for its caches.
    const Reservation held =
        context_.budget(place).reserve(working_bytes(data, plan, rows, place), "the rows of a tree");
    gathered_ = data.fold(pass);
    tree::require_unchanged(node_rows().rows() == rows);
    node_rows().move_to(context_, place);
  }

  static Index working_bytes(const Dataset& data, const ForestPlan& plan, Index rows, Place place) {
    return rows * data.columns() + (place == host ? rows * tree::Sample::row_bytes : gpu_tree_bytes(plan, rows));
  }

  bool works_alone() const override { return true; }

  void grow(std::span<const TreeDraws> draws, const TakeTree& take) override {
    std::vector<Index> positions = all_positions(draws);
    if (node_rows().place() != host)
      positions = grow_on_gpu(context_, node_rows().place(), plan_, node_rows().view(), draws, take);
    if (positions.empty()) return;
    node_rows().move_to(context_, host);
    grow_on_threads(context_, plan_, binned(), draws, positions, take);
  }

 private:
  tree::NodeRows& node_rows() const { return gathered_.get<tree::NodeRowsGroup>()[0]; }

  BinnedRowsView binned() {
    const tree::NodeRowsView raw = node_rows().view();
    if (!bins_) {
      bins_ = context_.budget(host).allocate(raw.capacity * raw.shape.columns, "the binned rows");
      tree::set_bins(context_, {raw, bins_.data<std::uint8_t>()}, plan_.quantiser, true);
    }
    return {raw, bins_.data<std::uint8_t>()};
  }

  Context& context_;
  const ForestPlan& plan_;
  Reduction gathered_;
  Buffer bins_;
};

class HybridGrower final : public ForestGrower {
 public:
  HybridGrower(Dataset& data, const ForestPlan& plan, const tree::Tuning& tuning)
      : data_(data), plan_(plan), tuning_(tuning) {}

  bool works_alone() const override { return false; }

  void grow(std::span<const TreeDraws> draws, const TakeTree& take) override {
    tree::Quantiser quantiser = plan_.quantiser;
    tree::BinnedGrower dense(data_, quantiser, true);
    tree::EntryGrower sparse(data_, quantiser, true);
    tree::SubtreeGrower& subtrees = data_.is_sparse() ? static_cast<tree::SubtreeGrower&>(sparse) : dense;
    for (Index position = 0; position < std::ssize(draws); ++position) {
      quantiser.bootstrap = draws[position].rows;
      const auto tree = tree::start_tree(data_, quantiser, plan_.options, plan_.columns, draws[position].root);
      if (!tree) continue;
      tree::grow_hybrid(data_, quantiser, *tree, subtrees, tuning_);
      take(position, *tree);
    }
  }

 private:
  Dataset& data_;
  const ForestPlan& plan_;
  tree::Tuning tuning_;
};

}  // namespace

int workers_with_room(Context& context, const ForestPlan& plan, Index rows) {
  const Index bytes = rows * (tree::Sample::row_bytes + 8 * (plan.quantiser.outputs - 1)) +
                      2 * most_leaves(plan, rows) * GrowingTree::node_bytes(plan.quantiser.classes);
  return context.workers_for(context.budget(host).available() / bytes);
}

std::unique_ptr<ForestGrower> resident_grower(Dataset& data, const ForestPlan& plan, Index rows) {
  if (plan.entries) {
    auto gathered = tree::gather_all_entries(data, plan.quantiser, {rows, *plan.entries});
    return gathered ? std::make_unique<EntryForestGrower>(data.context(), plan, std::move(gathered)) : nullptr;
  }
  const bool suits_gpu = plan.quantiser.classes <= max_gpu_classes &&
                         std::ranges::max(plan.quantiser.categories) == 0 && rows <= INT32_MAX;
  const Index row_bytes = gathering_pass(data, plan.quantiser).shape(data.columns()).row_bytes();
  // The last third is for reading rows, and for the nodes.
  const Index room = data.reduction_memory() / 3 * 2;
  const auto fits = [&](Place place) {
    return rows * row_bytes + ResidentGrower::working_bytes(data, plan, rows, place) <= room;
  };
  const Place place = suits_gpu && fits(data.place()) ? data.place() : host;
  if (data.global_min(Index{rows <= UINT32_MAX && fits(place)}) == 0) return nullptr;
  return std::make_unique<ResidentGrower>(data, plan, rows, place);
}

std::unique_ptr<ForestGrower> hybrid_grower(Dataset& data, const ForestPlan& plan, const tree::Tuning& tuning) {
  return std::make_unique<HybridGrower>(data, plan, tuning);
}

}  // namespace orefold::forest
