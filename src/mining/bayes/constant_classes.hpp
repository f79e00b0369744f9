#pragma once

// A class that is constant in a column has a variance of zero there. Its peak would then outweigh all other columns,
// even if the other classes nearly always have that value too.

#include "mining/classes/distributions.hpp"

namespace orefold::bayes {

/// Gives each such class a variance, with which its peak exceeds the density of the class that has its value most often
/// by as much as their shares of that value differ.
void widen_constant_classes(ClassStatistics& statistics);

}  // namespace orefold::bayes
