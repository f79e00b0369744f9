#pragma once

#include "engine/dataset.hpp"
#include "mining/ensemble/growing_tree.hpp"

namespace orefold::ensemble {

/// Holds the largest derivatives and the loss, at the current margins. The largest values are magnitude keys.
struct Measurements {
  std::vector<Index> largest_gradients;  ///< [output]
  std::vector<Index> largest_hessians;
  Index largest_loss = 0;
  Index losses[2] = {};  ///< These fixed-point sums are of the training rows, and of those that are held out.
};

/// Asks for one step of a radix selection among the residuals of each leaf's rows.
struct DigitQuery {
  int known_digits = 0;
  std::vector<std::uint32_t> prefixes{};  ///< It has the known digits for each node of the tree.
  FixedPoint weights{};

  static void fields(auto& self, auto&& visit) {
    visit("known_digits", self.known_digits);
    visit("prefixes", self.prefixes);
    visit("weights", self.weights);
  }
};

/// Takes the steps that make one tree.
class TreeBuilder {
 public:
  virtual ~TreeBuilder() = default;

  /// Grows a tree from nothing, on the rows that the quantiser takes.
  virtual void grow(GrowingTree& tree, const Quantiser& quantiser) = 0;

  /// Returns the weights of the next digits, as [node][digit], for the tree that was grown last.
  virtual std::vector<Index> count_digits(const GrowingTree::Finished& tree, const DigitQuery& query) = 0;

  /// Adds the tree that was grown last to its output's margins. The round's other trees do not see that.
  virtual void add(const GrowingTree::Finished& tree) = 0;
};

/// The binned rows of a fit with their margins, as the boosting loop sees them. All kinds give the same integers.
class TrainingRows {
 public:
  using BuildTree = std::function<void(Index output, TreeBuilder& builder)>;

  virtual ~TrainingRows() = default;

  /// Sets every row's margins to those of a model.
  virtual void reset(std::span<const double> baseline, const BinnedTrees& trees) = 0;

  /// Begins a round. The loss is left out unless there is a fixed point for it.
  virtual Measurements measure(const std::optional<FixedPoint>& loss) = 0;

  /// Calls `build` for each output, perhaps on several threads at once.
  virtual void for_each_output(Index outputs, const BuildTree& build) = 0;
};

/// These rows build one tree after another.
class SerialTrainingRows : public TrainingRows, public TreeBuilder {
 public:
  void for_each_output(Index outputs, const BuildTree& build) final {
    for (Index output = 0; output < outputs; ++output) build(output, *this);
  }
};

/// Returns rows that are reached by passes alone, and so may lie anywhere.
std::unique_ptr<TrainingRows> rows_by_passes(Dataset& data, const Objective& objective, const HistogramLayout& layout);

/// Returns a copy of the rows in one device's memory, or null if there is no room for that. Under MPI each rank copies
/// its own rows, which must be on the CPU. Rows on Dask's workers come to the client.
std::unique_ptr<TrainingRows> resident_rows(Dataset& data, const Objective& objective, const HistogramLayout& layout,
                                            const Options& options);

}  // namespace orefold::ensemble
