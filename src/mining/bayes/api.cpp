#include "mining/classes/api.hpp"

#include "core/message.hpp"
#include "data/table_source.hpp"
#include "engine/open_data.hpp"
#include "mining/bayes/driver.hpp"
#include "orefold/error.hpp"

namespace orefold::bayes {
namespace {

/// Attaches labels to a source for as long as it lives.
class Labelled {
 public:
  Labelled(Source& source, std::span<const Label> labels, int classes) : source_(source) {
    if (labels.empty()) throw InputError("There are no labels.");
    for (std::size_t row = 0; row < labels.size(); ++row) {
      if (labels[row] >= 0 && labels[row] < classes) continue;
      throw InputError(message("Row ", row, " has the label ", labels[row], ", but there are ", classes, " classes."));
    }
    source.attach({labels});
  }
  Labelled(const Labelled&) = delete;
  Labelled& operator=(const Labelled&) = delete;
  ~Labelled() { source_.attach({}); }

 private:
  Source& source_;
};

ClassModel fit_rows(Dataset& data, const Options& options) {
  return estimate_from(data.context(), sum_rows(data, options.classes, options.categories, true), options, false).model;
}

CountModel fit_rows(Dataset& data, const CountOptions& options) {
  return estimate_from_counts(count_rows(data, options.classes), options);
}

template <class AnyOptions>
auto fit_table(const Table& table, std::span<const Label> labels, const AnyOptions& options, const Config& config) {
  Context context(config);
  const auto source = std::make_shared<TableSource>(table);
  const Labelled labelled(*source, labels, options.classes);
  return fit_rows(*open_dataset(context, source, workload), options);
}

template <class AnyOptions>
auto fit_data(Data& data, std::span<const Label> labels, const AnyOptions& options) {
  const detail::OpenData::Call call(data);
  const Labelled labelled(call.source(), labels, options.classes);
  return fit_rows(*call.own_dataset(workload), options);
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
