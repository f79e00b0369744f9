#include "mining/classes/api.hpp"

#include "engine/open_data.hpp"
#include "mining/mixture/driver.hpp"

namespace orefold::mixture {

Fit fit(const Matrix& rows, const Options& options, const Config& config, std::span<const double> weights) {
  return together(config, [&] {
    Context context(config);
    return fit(*open_dataset(context, {rows, weights, {}}, workload_of(options, rows.columns)), options);
  });
}

Fit fit(Data& data, const Options& options) {
  return detail::OpenData::call(data, [&](const detail::OpenData::Call& call) {
    return fit(*call.own_dataset(workload_of(options, data.columns())), options);
  });
}

std::vector<std::int32_t> predict(const Model& model, Data& data) {
  return labels_of(predictor_of(model), data);
}

Posterior posterior(const Model& model, Data& data) {
  return posterior_of(predictor_of(model), data);
}

}  // namespace orefold::mixture
