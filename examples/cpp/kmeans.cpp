// Runs Lloyd's algorithm from three given centres, and prints the centres after 20 rounds.

#include <cmath>
#include <iostream>
#include <orefold/cuda.cuh>
#include <vector>

#include "arguments.hpp"

namespace of = orefold;

struct Assign {
  OREFOLD_HOST_DEVICE void operator()(of::Row<double> row, of::Span<double> centres, of::Updates<of::Sum<double>>& sums,
                                      of::Updates<of::Count>& sizes) const {
    of::Index nearest = 0;
    double least = HUGE_VAL;
    for (of::Index centre = 0; centre < sizes.size(); ++centre) {
      double distance = 0;
      for (of::Index column = 0; column < row.size(); ++column) {
        const double difference = row[column] - centres[centre * row.size() + column];
        distance += difference * difference;
      }
      if (distance < least) nearest = centre;
      if (distance < least) least = distance;
    }
    for (of::Index column = 0; column < row.size(); ++column) sums[nearest * row.size() + column] += row[column];
    ++sizes[nearest];
  }
};

void cluster(of::Data& data, std::vector<double>& centres, int rounds) {
  const of::Index values = std::ssize(centres);
  for (int round = 0; round < rounds; ++round) {
    const auto [sums, sizes] = of::reduce(data, Assign{}, centres, of::Group<of::Sum<double>>{values},
                                          of::Group<of::Count>{values / data.columns()});
    for (of::Index value = 0; value < values; ++value) {
      const auto size = static_cast<double>(sizes[value / data.columns()]);
      if (size > 0) centres[value] = sums[value] / size;
    }
  }
}

int main(int count, char** words) {
  return example::run(count, words, 1, [](of::Data& data) {
    std::vector<double> centres;
    for (const double start : {0.25, 0.5, 0.75}) centres.insert(centres.end(), data.columns(), start);
    cluster(data, centres, 20);
    for (const double value : centres) std::cout << value << '\n';
  });
}
