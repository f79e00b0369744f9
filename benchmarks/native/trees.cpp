// Times the prediction of one row at a time, by boosted trees and by a forest with default options.

#include <orefold/ensemble.hpp>
#include <orefold/forest.hpp>

#include "harness.hpp"

namespace orefold::benchmarks {
namespace {

constexpr Index training_rows = 100'000;
constexpr Index columns = 28;

template <class Predictor>
void report_one_row(Run& run, const char* name, const Predictor& predictor, Data& data,
                    std::span<const double> values) {
  std::vector<double> found(training_rows * predictor.width());
  const auto one_by_one = [&] {
    for (Index row = 0; row < training_rows; ++row) {
      predictor.predict(values.subspan(row * columns, columns),
                        std::span(found).subspan(row * predictor.width(), predictor.width()));
    }
  };
  std::printf("  %-16s %.2f microseconds for a row\n", name, 1e6 * race(run, {one_by_one})[0] / training_rows);
  run.check(found == predictor.predict(data));
}

}  // namespace

void one_row(Run& run) {
  const RandomStream random{1};
  std::vector<double> values(training_rows * columns);
  for (Index at = 0; double& value : values) value = random.uniform(at++);
  std::vector<std::int32_t> labels;
  for (Index row = 0; row < training_rows; ++row) {
    const double* own = &values[row * columns];
    labels.push_back(own[0] * own[1] + own[2] * own[3] + own[4] * random.branch(0).uniform(row) > 0.7 ? 1 : 0);
  }
  Data data(row_major(values.data(), training_rows, columns), {"cpu", run.threads});
  report_one_row(run, "boosted trees", ensemble::Predictor(ensemble::fit(data, labels, {.early_stopping = false})),
                 data, values);
  report_one_row(run, "a forest", forest::Predictor(forest::fit(data, labels)), data, values);
}

}  // namespace orefold::benchmarks
