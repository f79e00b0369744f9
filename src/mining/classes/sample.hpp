#pragma once

// A sample is some of the rows, on the host of every process. Starts are made from it, and quick fits are tried on it.

#include "core/random.hpp"
#include "engine/dataset.hpp"

namespace orefold {

/// Draws one row from each of some equal stretches. It takes up to `most_rows`, or fewer if they are wide, but ten for
/// each class if there are so many.
GatheredRows draw_sample(Dataset& data, Index most_rows, Index classes, const RandomStream& random);

/// Opens the rows as a dataset on the host. It refers to the arguments, which must outlive it.
std::unique_ptr<Dataset> open_sample(Context& context, const Points& rows, std::span<const double> weights,
                                     std::span<const Label> labels = {});

/// Returns Kish's effective sample size, which is the number of rows of equal weight that would tell as much.
double effective_rows(std::span<const double> weights);

}  // namespace orefold
