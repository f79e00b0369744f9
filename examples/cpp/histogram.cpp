// Counts the first column of a .npy file in ten bins from 0 to 1, and sums the second in each.
// Usage: histogram FILE.npy [DEVICE [TECHNIQUE]]

#include <iostream>
#include <orefold/cuda.cuh>

#include "arguments.hpp"

namespace of = orefold;

struct Histogram {
  OREFOLD_HOST_DEVICE void operator()(of::Row<double> row, of::Updates<of::Count>& counts,
                                      of::Updates<of::Sum<double>>& sums) const {
    if (!(row[0] >= 0 && row[0] < 1)) return;
    const auto bin = static_cast<of::Index>(row[0] * 10);
    ++counts[bin];
    sums[bin] += row[1];
  }
};

int main(int count, char** words) {
  return example::run(count, words, 2, [](of::Data& data) {
    const auto [counts, sums] = of::reduce(data, Histogram{}, of::Group<of::Count>{10}, of::Group<of::Sum<double>>{10});
    for (int bin = 0; bin < 10; ++bin) std::cout << counts[bin] << ' ' << sums[bin] << '\n';
    std::cerr << counts.plan() << '\n' << sums.plan() << '\n';
  });
}
