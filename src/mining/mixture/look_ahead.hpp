#pragma once

// A quick fit of many components to a sample tells the search by BIC whether to go on to higher numbers.

#include "engine/dataset.hpp"
#include "orefold/mixture.hpp"

namespace orefold::mixture {

/// The sampled rows to which the look-ahead fits its mixtures.
struct SearchSample {
  Points rows;
  std::vector<double> weights;
  std::vector<double> steps;  ///< Each column's values were rounded to its step.
};

/// Draws the rows that guide a search of up to `most` components.
SearchSample draw_search_sample(Dataset& data, const Options& options, int most);

/// Estimates by how much up to `most` components would raise the mean log-likelihood of `best`.
double gain_ahead(Context& context, const SearchSample& sample, const Options& options, const Model& best, int most);

}  // namespace orefold::mixture
