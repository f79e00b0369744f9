#include "mining/kmeans/driver.hpp"

namespace orefold::kmeans {

Fit fit(const Matrix& rows, const Options& options, const Config& config, std::span<const double> weights) {
  Context context(config);
  return fit(*open_dataset(context, {rows, weights, {}}, workload_of(options)), options, nullptr);
}

std::vector<std::int32_t> predict(const Model& model, const Matrix& rows, const Config& config) {
  Context context(config);
  const auto data = open_dataset(context, {rows, {}, {}}, workload_of(model));
  context.budget(host).require(static_cast<double>(rows.rows) * sizeof(Label), "the labels");
  std::vector<Label> labels(rows.rows);
  ArraySink sink(context, labels.data(), host, sizeof(Label));
  predict(*data, model, sink);
  return labels;
}

}  // namespace orefold::kmeans
