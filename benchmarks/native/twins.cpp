// Times the C++ twins of the Python functions in benchmarks/jobs/reduce.py, which runs this program.
// Usage: orefold_twins histogram|kmeans FILE.npy SIZE DEVICE THREADS REPEATS
// It prints the median seconds of a call, and then the elements of each group.

#include <cmath>
#include <iostream>
#include <orefold/cuda.cuh>
#include <string>

#include "data/encoding.hpp"
#include "data/npy.hpp"
#include "harness.hpp"

namespace orefold::benchmarks {
namespace {

struct Histogram {
  OREFOLD_HOST_DEVICE void operator()(Row<double> row, Updates<Count>& counts) const {
    ++counts[static_cast<Index>(row[0])];
  }
};

struct Assign {
  OREFOLD_HOST_DEVICE void operator()(Row<double> row, Span<double> centres, Updates<Sum<double>>& sums,
                                      Updates<Count>& sizes) const {
    Index nearest = 0;
    double least = HUGE_VAL;
    for (Index centre = 0; centre < sizes.size(); ++centre) {
      double distance = 0;
      for (Index column = 0; column < row.size(); ++column) {
        const double difference = row[column] - centres[centre * row.size() + column];
        distance += difference * difference;
      }
      nearest = distance < least ? centre : nearest;
      least = distance < least ? distance : least;
    }
    for (Index column = 0; column < row.size(); ++column) sums[nearest * row.size() + column] += row[column];
    ++sizes[nearest];
  }
};

/// Times the call with the reading of its results, which a Python call includes.
template <class Call>
void time_and_print(const Run& run, const Call& call) {
  const auto as_vectors = [](const auto&... groups) { return std::tuple(groups.to_vector()...); };
  decltype(std::apply(as_vectors, call())) results;
  std::cout << race(run, {[&] { results = std::apply(as_vectors, call()); }}).front() << '\n';
  const auto print = [](const auto& elements) {
    for (const auto element : elements) std::cout << element << '\n';
  };
  std::apply([&](const auto&... groups) { (print(groups), ...); }, results);
}

void time_twin(const std::vector<std::string>& words) {
  const Index size = std::stoll(words.at(2));
  const Run run{.threads = std::stoi(words.at(4)), .repeats = std::stoi(words.at(5))};
  const std::shared_ptr<Source> file = open_npy(words.at(1), host_budget(0));
  const Matrix mapped = file->table().value().values;
  // Like NumPy's arrays, and unlike the mapped file, this copy is in huge pages.
  const Buffer copy = host_budget(0).allocate(mapped.rows * mapped.columns * Index{sizeof(double)}, "the rows");
  encode_rows(mapped, {.widens = true}, copy.data());
  const Matrix rows = row_major(copy.data<double>(), mapped.rows, mapped.columns);
  Data data(rows, {.device = words.at(3), .threads = run.threads});
  std::cout.precision(17);
  if (words.at(0) == "histogram")
    return time_and_print(run, [&] { return reduce(data, Histogram{}, Group<Count>{size}); });
  const std::span centres(static_cast<const double*>(rows.data), size * rows.columns);
  time_and_print(run, [&] {
    return reduce(data, Assign{}, centres, Group<Sum<double>>{size * rows.columns}, Group<Count>{size});
  });
}

}  // namespace
}  // namespace orefold::benchmarks

int main(int count, char** words) try {
  orefold::benchmarks::time_twin({words + 1, words + count});
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\nArguments: histogram|kmeans FILE.npy SIZE DEVICE THREADS REPEATS\n";
  return 2;
}
