#include "mining/forest/driver.hpp"

#include <bit>

#include "core/require.hpp"
#include "mining/forest/growers.hpp"
#include "mining/tree/driver.hpp"
#include "mining/tree/entries/entry_grower.hpp"
#include "mining/tree/pruning.hpp"

namespace orefold::forest {
namespace {

constexpr Index most_trees = Index{1} << 20;

/// A tree that draws no row with weight draws again, this many times at most.
constexpr Index most_attempts = 100;

/// The entries of dense rows are counted only where they are needed.
tree::EntryCounts size_of_rows(Dataset& data, const ForestPlan& plan) {
  if (data.is_sparse() || !plan.quantiser.is_basic) return tree::count_all_entries(data, plan.quantiser);
  const auto whole = tree::start_tree(data, plan.quantiser, plan.options, plan.columns, {});
  if (!whole) tree::refuse_weightless_rows();
  return {whole->root().rows(), 0, tree::weight_of(whole->root().totals)};
}

ForestPlan plan_of(Dataset& data, const Options& options) {
  tree::check_options(options.tree, data);
  require_within("n_estimators", options.n_estimators, 1, most_trees);
  require_within("max_samples", options.max_samples, 1e-15, Bootstrap::most_rate);
  tree::Options trees = options.tree;
  if (trees.max_bins == 0) trees.max_bins = missing_cell;
  require_within("max_bins", trees.max_bins, 2, missing_cell);
  const auto columns = static_cast<std::int32_t>(data.width());
  if (trees.max_features == 0)
    trees.max_features = tree::is_for_targets(trees.criterion) ? columns : static_cast<Index>(std::sqrt(columns));
  data.context().begin_stage("Checking", 4);
  ForestPlan plan{
      trees, tree::Quantiser::of(data, trees), {columns, static_cast<std::int32_t>(trees.max_features), true}};
  if (options.balances_samples) {
    if (plan.quantiser.has_targets || !options.bootstrap)
      throw InputError("class_weight='balanced_subsample' needs classes and a bootstrap.");
    plan.quantiser.balances_samples = true;
    plan.quantiser.is_basic = false;
  }
  const tree::EntryCounts whole = size_of_rows(data, plan);
  plan.rows = whole.rows;
  if (data.is_sparse() || !plan.quantiser.is_basic) plan.entries = whole.entries;
  plan.per_weight = static_cast<double>(whole.rows) / static_cast<double>(whole.weight);
  if (options.bootstrap) {
    // A target's share of a draw needs many units, and so does a class's weight.
    const int row_bits = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(plan.rows)));
    plan.quantiser.model_exponent = plan.quantiser.has_targets || options.balances_samples
                                        ? 62 - Bootstrap::count_bits - row_bits - plan.quantiser.output_bits()
                                        : 0;
    plan.draw_unit = Index{1} << plan.quantiser.model_exponent;
  }
  return plan;
}

/// Grows the trees, and sees that they fit in memory. Like any result, they do not count against the memory limit.
class Driver {
 public:
  Driver(Dataset& data, const Options& options, Index first_tree, const tree::Tuning& tuning)
      : context_(data.context()), options_(options), first_tree_(first_tree), plan_(plan_of(data, options)) {
    require_within("The number of fitted trees", first_tree, 0, options.n_estimators);
    if (plan_.rows <= tuning.most_gathered_rows || !plan_.quantiser.is_basic)
      grower_ = resident_grower(data, plan_, plan_.rows);
    if (!grower_) grower_ = hybrid_grower(data, plan_, tuning);
  }

  Model run() {
    const Index count = options_.n_estimators - first_tree_;
    model_ = {std::vector<tree::Model>(count), std::vector<std::uint64_t>(count),
              std::vector<double>(count, options_.bootstrap ? options_.max_samples : 0)};
    Ranks& ranks = context_.ranks();
    const Index sharers = grower_->works_alone() ? ranks.size() : 1;
    std::vector<Index> pending;
    for (Index tree = ranks.rank() % sharers; tree < count; tree += sharers) pending.push_back(tree);
    context_.begin_stage("Growing", static_cast<int>(std::max<Index>(std::ssize(pending), 1)));
    for (Index attempt = 0; !pending.empty(); ++attempt) {
      if (attempt == most_attempts)
        throw InputError("A tree draws no row with a weight above zero. Raise max_samples.");
      grow(pending, attempt);
      std::erase_if(pending, [&](Index tree) { return !model_.trees[tree].left.empty(); });
    }
    for (Index tree = 0; tree < count && sharers > 1; ++tree) share(tree, static_cast<int>(tree % sharers));
    return std::move(model_);
  }

 private:
  void grow(std::span<const Index> trees, Index attempt) {
    std::vector<TreeDraws> draws;
    for (const Index tree : trees) {
      const RandomStream random = RandomStream{options_.tree.seed}.branch(first_tree_ + tree);
      model_.sample_seeds[tree] = random.branch(1 + attempt).key;
      draws.push_back({plan_.bootstrap(model_.sample_seeds[tree], model_.sample_rates[tree]), random.branch(0)});
    }
    grower_->grow(draws, [&](Index position, tree::GrowingTree& tree) {
      model_.trees[trees[position]] = tree::pruned_model(tree, plan_.quantiser);
      require_room_for_all_like(model_.trees[trees[position]]);
      context_.count_pass();
    });
  }

  void require_room_for_all_like(const tree::Model& tree) const {
    const double bytes = static_cast<double>(tree::bytes_of(tree)) * static_cast<double>(model_.trees.size());
    if (bytes <= most_bytes_) return;
    throw LimitError(message("The forest would take about ", std::lround(bytes / 1e6), " MB, and only ",
                             std::lround(most_bytes_ / 1e6),
                             " MB are free. Set min_samples_leaf, max_depth or max_samples, or fewer n_estimators."));
  }

  void share(Index tree, int owner) {
    Archive own;
    if (owner == context_.ranks().rank()) {
      tree::for_each_list([&](const char* name, auto list) { own.put(name, model_.trees[tree].*list); });
      own.put("classes", model_.trees[tree].classes);
      own.put("seed", model_.sample_seeds[tree]);
    }
    const Archive shared = Archive::parse(context_.ranks().broadcast(owner, own.to_bytes()));
    tree::for_each_list([&]<class List>(const char* name, List tree::Model::* list) {
      model_.trees[tree].*list = shared.get<List>(name);
    });
    model_.trees[tree].classes = shared.get<int>("classes");
    model_.trees[tree].outputs = static_cast<int>(plan_.quantiser.outputs);
    model_.sample_seeds[tree] = shared.get<std::uint64_t>("seed");
  }

  Context& context_;
  const Options& options_;
  Index first_tree_;
  ForestPlan plan_;
  double most_bytes_ =
      static_cast<double>(std::max(default_memory_limit(&context_.ranks()), context_.budget(host).limit()));
  std::unique_ptr<ForestGrower> grower_;
  Model model_;
};

}  // namespace

Workload workload_of(const Options& options) {
  constexpr Index work_per_value = 512;
  const bool suits_gpu = options.tree.classes <= max_gpu_classes && tree::has_basic_options(options.tree) &&
                         !options.balances_samples &&
                         std::ranges::count(options.tree.categories, 0) == std::ssize(options.tree.categories);
  return {std::clamp<Index>(options.n_estimators, 3, INT32_MAX), suits_gpu ? work_per_value : 0};
}

Model grow(Dataset& data, const Options& options, Index first_tree, const tree::Tuning& tuning) {
  return Driver(data, options, first_tree, tuning).run();
}

tree::PreparedMap prepare_out_of_bag(Dataset& data, const Options& options, const tree::Trees& trees,
                                     std::span<const std::uint64_t> seeds, std::span<const double> rates) {
  const ForestPlan plan = plan_of(data, options);
  std::vector<Bootstrap> bootstraps;
  for (std::size_t tree = 0; tree < std::min(seeds.size(), rates.size()); ++tree) {
    if (rates[tree] == 0) throw InputError("Out-of-bag scores need trees that were grown with bootstrap=True.");
    bootstraps.push_back(plan.bootstrap(seeds[tree], rates[tree]));
  }
  return tree::prepare_out_of_bag(trees, std::move(bootstraps), plan.quantiser.weights);
}

}  // namespace orefold::forest
