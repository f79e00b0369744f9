#include "mining/classes/api.hpp"

#include "engine/given_labels.hpp"
#include "mining/bayes/driver.hpp"

namespace orefold::bayes {
namespace {

ClassModel fit_rows(Dataset& data, const Options& options) {
  return fit(data, options, false).model;
}

CountModel fit_rows(Dataset& data, const CountOptions& options) {
  return estimate_from_counts(data.context(), count_rows(data, options.classes), options);
}

template <class AnyOptions>
auto fit_table(const Table& table, std::span<const Label> labels, const AnyOptions& options, const Config& config) {
  return with_labels(table, config, {labels, options.classes}, workload,
                     [&](Dataset& rows) { return fit_rows(rows, options); });
}

template <class AnyOptions>
auto fit_data(Data& data, std::span<const Label> labels, const AnyOptions& options) {
  return with_labels(data, {labels, options.classes}, workload, [&](Dataset& rows) { return fit_rows(rows, options); });
}

}  // namespace

ClassModel fit(const Matrix& rows, std::span<const std::int32_t> labels, const Options& options, const Config& config,
               std::span<const double> weights) {
  return fit_table({rows, weights, {}}, labels, options, config);
}

ClassModel fit(Data& data, std::span<const std::int32_t> labels, const Options& options) {
  return fit_data(data, labels, options);
}

CountModel fit_counts(const Matrix& rows, std::span<const std::int32_t> labels, const CountOptions& options,
                      const Config& config, std::span<const double> weights) {
  return fit_table({rows, weights, {}}, labels, options, config);
}

CountModel fit_counts(Data& data, std::span<const std::int32_t> labels, const CountOptions& options) {
  return fit_data(data, labels, options);
}

std::vector<std::int32_t> predict(const CountModel& model, Data& data) {
  return labels_of(predictor_of(model), data);
}

Posterior posterior(const CountModel& model, Data& data) {
  return posterior_of(predictor_of(model), data);
}

}  // namespace orefold::bayes
