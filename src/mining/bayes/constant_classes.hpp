#pragma once

// A class that is constant in a column has a variance of zero there. Its peak would then outweigh all other columns,
// even if the other classes nearly always have that value too.

#include "mining/classes/distributions.hpp"

namespace orefold::bayes {

/// Whether a class has only zeros in some column of numbers, or no values yet. Once that is false, more rows cannot
/// make it true.
bool needs_zero_counts(const ClassStatistics& statistics);

/// Gives each such class a variance, with which its peak exceeds the density of the class that has its value most often
/// by as much as their shares of that value differ. If `needs_zero_counts`, then `zeros` is [class][1 + column],
/// and has the weight of the class's zeros in the column.
void widen_constant_classes(ClassStatistics& statistics, std::span<const double> zeros, double alpha);

}  // namespace orefold::bayes
