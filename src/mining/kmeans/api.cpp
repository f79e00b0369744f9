#include "engine/open_data.hpp"
#include "mining/kmeans/driver.hpp"

namespace orefold::kmeans {

Fit fit(const Matrix& rows, const Options& options, const Config& config, std::span<const double> weights) {
  return together(config, [&] {
    Context context(config);
    return fit(*open_dataset(context, {rows, weights, {}}, workload_of(options)), options, nullptr);
  });
}

Fit fit(Data& data, const Options& options) {
  return detail::OpenData::call(data, [&](const detail::OpenData::Call& call) {
    return fit(*call.own_dataset(workload_of(options)), options, nullptr);
  });
}

std::vector<std::int32_t> predict(const Model& model, const Matrix& rows, const Config& config) {
  return together(config, [&] {
    Data data(rows, config);
    return predict(model, data);
  });
}

std::vector<std::int32_t> predict(const Model& model, Data& data) {
  return detail::OpenData::call(data, [&](const detail::OpenData::Call& call) {
    const auto dataset = call.own_dataset(workload_of(model));
    return call.collect<Label>(*dataset, 1, [&](Sink& sink) { predict(*dataset, model, sink); });
  });
}

}  // namespace orefold::kmeans
