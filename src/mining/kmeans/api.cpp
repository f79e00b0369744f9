#include "engine/open_data.hpp"
#include "mining/kmeans/driver.hpp"

namespace orefold::kmeans {

Fit fit(const Matrix& rows, const Options& options, const Config& config, std::span<const double> weights) {
  Context context(config);
  return fit(*open_dataset(context, {rows, weights, {}}, workload_of(options)), options, nullptr);
}

Fit fit(Data& data, const Options& options) {
  const detail::OpenData::Call call(data);
  return fit(*call.own_dataset(workload_of(options)), options, nullptr);
}

std::vector<std::int32_t> predict(const Model& model, const Matrix& rows, const Config& config) {
  Data data(rows, config);
  return predict(model, data);
}

std::vector<std::int32_t> predict(const Model& model, Data& data) {
  const detail::OpenData::Call call(data);
  const auto dataset = call.own_dataset(workload_of(model));
  Budget& budget = call.context().budget(host);
  const Index bytes = dataset->rows() * Index{sizeof(Label)};
  if (bytes > budget.available()) call.source().shed(call.context());
  const Reservation room = budget.reserve(bytes, "the labels");
  std::vector<Label> labels(dataset->rows());
  ArraySink sink(call.context(), labels.data(), host, sizeof(Label));
  predict(*dataset, model, sink);
  return labels;
}

}  // namespace orefold::kmeans
