#pragma once

#include "engine/dataset.hpp"
#include "orefold/linear.hpp"

namespace orefold::linear {

/// Hides the columns that no sparse row uses, as hashed text has mostly those, and puts them back into the model.
class UsedColumns {
 public:
  /// It hides nothing unless that halves the width, and leaves more than `least` columns.
  UsedColumns(Dataset& data, const FeatureOptions& features, Index least);

  /// Returns the options for the columns that are left.
  FeatureOptions narrowed(FeatureOptions features) const;

  /// These convert some rows of values, with one for each column, to the columns that are left and back.
  std::vector<double> narrowed(const std::vector<double>& values) const;
  std::vector<double> widened(std::vector<double> values, double otherwise = 0) const;

  Model widened(Model model) const;

 private:
  Index width_;
  std::vector<std::int32_t> kept_;  // It is empty if nothing is hidden.
};

}  // namespace orefold::linear
