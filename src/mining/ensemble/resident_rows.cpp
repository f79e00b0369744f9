#include <numeric>

#include "kernels/vectorised.hpp"
#include "mining/ensemble/cuda_resident_rows.hpp"
#include "mining/ensemble/resident_grower.hpp"
#include "mining/ensemble/term_columns.hpp"

namespace orefold::ensemble {
namespace {

/// Keeps the margins of a ResidentCopy in planes, one for each output, and works on them a page at a time.
class ResidentRows final : public SerialTrainingRows {
 public:
  ResidentRows(Context& context, ResidentCopy copy, const Objective& objective, const HistogramLayout& layout)
      : context_(context),
        set_(context_.instruction_set()),
        objective_(objective.view(host_arrays)),
        copy_(std::move(copy)),
        grower_(context_, copy_, layout),
        margins_(context.budget(host).allocate(copy_.rows() * objective_.state_size() * Index{sizeof(double)},
                                               "the margins")),
        ones_(grower_.page_rows(), 1),
        taken_(grower_.pages()) {}

  void reset(std::span<const double> baseline, const BinnedTrees& trees) override {
    context_.run(grower_.pages(), [&](Index page, int /*worker*/) {
      const Index first = page * grower_.page_rows();
      const Index count = std::ssize(grower_.page(page));
      for (Index output = 0; output < objective_.outputs; ++output)
        std::fill_n(plane(output) + first, count, baseline[output]);
      for (Index tree = 0; tree < std::ssize(trees.roots); ++tree) {
        double* margins = plane(tree % objective_.outputs);
        for (Index row = first; row < first + count; ++row)
          margins[row] += value_for(&trees.nodes.items[trees.roots[tree]], row);
        context_.poll_within_task();
      }
    });
  }

  Measurements measure(const std::optional<FixedPoint>& loss) override {
    const std::vector<Index> zeros(objective_.outputs);
    std::vector<Measurements> found(context_.threads(), {zeros, zeros});
    context_.run(grower_.pages(), [&](Index page, int worker) {
      if (objective_.kind == LossKind::multinomial) normalise(page);
      for (Index output = 0; output < objective_.outputs; ++output) {
        terms_of(page, output)
            .measure_derivatives(set_, found[worker].largest_gradients[output], found[worker].largest_hessians[output]);
        if (loss) terms_of(page, output).measure_loss(set_, *loss, found[worker]);
      }
    });
    Measurements& all = found.front();
    for (const Measurements& own : std::span(found).subspan(1)) {
      std::ranges::transform(all.largest_gradients, own.largest_gradients, all.largest_gradients.begin(),
                             std::ranges::max);
      std::ranges::transform(all.largest_hessians, own.largest_hessians, all.largest_hessians.begin(),
                             std::ranges::max);
      all.largest_loss = std::max(all.largest_loss, own.largest_loss);
      for (const int held_out : {0, 1}) all.losses[held_out] += own.losses[held_out];
    }
    Ranks& ranks = context_.ranks();
    for (const std::span<Index> keys :
         {std::span(all.largest_gradients), std::span(all.largest_hessians), std::span<Index>(&all.largest_loss, 1)})
      ranks.combine_each(keys, std::ranges::max);
    ranks.combine_each(all.losses, std::plus{});
    return all;
  }

  void grow(GrowingTree& tree, const Quantiser& quantiser) override {
    output_ = quantiser.output;
    std::vector<std::pair<Sums, Index>> totals(grower_.pages());
    context_.run(grower_.pages(), [&](Index page, int worker) {
      terms_of(page, output_)
          .quantise(set_, quantiser, static_cast<std::uint32_t>(page * grower_.page_rows()), grower_.page(page).data());
      taken_[page] = take(page, quantiser, worker);
      totals[page] = totals_of(grower_.page(page).first(taken_[page]));
    });
    Sums sums;
    Index squares = 0;
    for (const auto& [own, own_squares] : totals) {
      sums = sums + own;
      squares += own_squares;
    }
    std::array all{sums.gradient, sums.hessian, sums.rows, squares};
    context_.ranks().combine_each(all, std::plus{});
    tree.start({all[0], all[1], all[2]}, all[3]);
    grower_.grow(tree, taken_);
  }

  std::vector<Index> count_digits(const GrowingTree::Finished& tree, const DigitQuery& query) override {
    std::vector<Index> weights(tree.nodes.size() * digit_values);
    const double* margins = plane(output_);
    context_.run(std::ssize(tree.nodes), [&](Index node, int /*worker*/) {
      for (Index page = 0; page < grower_.pages() && tree.nodes[node].column < 0; ++page) {
        for (const QuantisedRow& own : grower_.rows_of(tree.sources[node], page)) {
          const Index digit = next_digit(residual_key(copy_.responses()[own.row] - margins[own.row]),
                                         query.known_digits, query.prefixes[node]);
          if (digit >= 0)
            weights[node * digit_values + digit] +=
                query.weights(copy_.weights() != nullptr ? copy_.weights()[own.row] : 1);
        }
      }
    });
    context_.ranks().combine_each(weights, std::plus{});
    return weights;
  }

  void add(const GrowingTree::Finished& tree) override {
    double* margins = plane(output_);
    context_.run(grower_.pages(), [&](Index page, int /*worker*/) {
      for (Index node = 0; node < std::ssize(tree.nodes); ++node) {
        if (tree.nodes[node].column >= 0) continue;
        const double value = tree.nodes[node].value;
        for (const QuantisedRow& own : grower_.rows_of(tree.sources[node], page)) margins[own.row] += value;
      }
      for (const QuantisedRow& own : grower_.page(page).subspan(taken_[page]))
        margins[own.row] += value_for(tree.nodes.data(), own.row);
    });
  }

 private:
  double* plane(Index output) const { return margins_.data<double>() + output * copy_.rows(); }

  double value_for(const BinnedNode* root, Index row) const {
    return root[leaf_of(root, [&](Index column) { return copy_.column(column)[row]; })].value;
  }

  TermColumns terms_of(Index page, Index output) const {
    const Index first = page * grower_.page_rows();
    return {objective_,
            output,
            copy_.first_row() + first,
            std::ssize(grower_.page(page)),
            plane(output) + first,
            plane(objective_.state_size() - 1) + first,
            copy_.responses() + first,
            copy_.weights() != nullptr ? copy_.weights() + first : ones_.data()};
  }

  void normalise(Index page) const {
    vectorised(set_, [terms = terms_of(page, 0), out = plane(objective_.outputs) + page * grower_.page_rows(),
                      stride = copy_.rows(), outputs = objective_.outputs] {
      Index row = 0;
      for (; row + wide_lanes <= terms.count; row += wide_lanes)
        log_sum_exp<wide_lanes>(terms.margins + row, stride, outputs, out + row);
      for (; row < terms.count; ++row) log_sum_exp<1>(terms.margins + row, stride, outputs, out + row);
    });
  }

  /// Moves the rows that the tree takes to the front of their page, and returns their number.
  Index take(Index page, const Quantiser& quantiser, int worker) const {
    const TermColumns terms = terms_of(page, 0);
    if (copy_.weights() == nullptr && objective_.validation_fraction == 0 && quantiser.subsample == 1)
      return terms.count;
    const std::vector<std::int32_t> is_taken = terms.taken(set_, quantiser);
    return grower_.partition(grower_.page(page), worker,
                             [&, first = page * grower_.page_rows()](Index row) { return is_taken[row - first]; });
  }

  /// Returns the rows' sums, and the sum of their squared gradients.
  std::pair<Sums, Index> totals_of(std::span<const QuantisedRow> rows) const {
    std::pair<Sums, Index> totals;
    vectorised(set_, [rows, &totals] {
      Sums sums{.rows = std::ssize(rows)};
      Index squares = 0;
      for (const QuantisedRow& row : rows) {
        sums.gradient += row.gradient;
        sums.hessian += row.hessian;
        squares += row.gradient * row.gradient;
      }
      totals = {sums, squares};
    });
    return totals;
  }

  static constexpr Index wide_lanes = 64;

  Context& context_;
  InstructionSet set_;
  ObjectiveView objective_;
  ResidentCopy copy_;
  ResidentGrower grower_;
  Buffer margins_;
  std::vector<double> ones_;
  std::vector<Index> taken_;
  Index output_ = 0;
};

/// Returns whether a copy of the rows fits on a device. `in_transit` is the memory that each row takes on its way.
bool fits(const Dataset& rows, Place place, const ObjectiveView& objective, const HistogramLayout& layout,
          const Options& options, Index in_transit = 0) {
  Context& context = rows.context();
  const Index per_row = objective.state_size() * Index{sizeof(double)} + in_transit;
  const double for_trees = place == host ? ResidentGrower::bytes_for(context, rows.rows(), layout, options)
                                         : cuda_grower_bytes(rows.rows(), layout);
  // Ranks also have their own rows' histograms, and the messages.
  const double bytes = static_cast<double>(ResidentCopy::bytes_for(rows, objective) + rows.rows() * per_row) +
                       (context.ranks().size() > 1 ? 3 : 1) * for_trees;
  // The last quarter is for reading the rows, and for the model.
  return rows.rows() <= UINT32_MAX && bytes <= 0.75 * static_cast<double>(context.budget(place).available());
}

}  // namespace

std::unique_ptr<TrainingRows> resident_rows(Dataset& data, const Objective& objective, const HistogramLayout& layout,
                                            const Options& options) {
  Context& context = data.context();
  const ObjectiveView view = objective.view(host_arrays);
  const bool is_alone = context.ranks().size() == 1;
  Shard* shard = data.rank_shard();
  if (shard == nullptr && is_alone && data.is_remote()) {
    if (!fits(data, host, view, layout, options, 3 * BinnedRowPass::bytes_for(data.columns()))) return nullptr;
    return std::make_unique<ResidentRows>(context, ResidentCopy(data, objective), objective, layout);
  }
  const bool may_copy =
      shard != nullptr && (is_alone || shard->place() == host) && fits(*shard, shard->place(), view, layout, options);
  if (data.global_min(Index{may_copy}) == 0) return nullptr;
  if (shard->place() != host) return cuda_resident_rows(*shard, objective, layout, options);
  return std::make_unique<ResidentRows>(context, ResidentCopy(*shard, view), objective, layout);
}

}  // namespace orefold::ensemble
