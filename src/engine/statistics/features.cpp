#include "engine/statistics/features.hpp"

#include <algorithm>
#include <cmath>

#include "core/message.hpp"
#include "data/missing_value.hpp"
#include "engine/statistics/class_sums.hpp"
#include "orefold/error.hpp"

namespace orefold {
namespace {

/// A helper that validates a dataset and encodes it in steps. It leaves out any step that has nothing to do on these
/// rows.
class Encoder {
 public:
  Encoder(Dataset& data, OnMissing on_missing, bool for_prediction)
      : data_(data),
        allowed_{.missing = on_missing != OnMissing::error},
        for_prediction_(for_prediction),
        raw_(validate_raw()) {}

  ValueRange encode(const Features& features, bool unit_length, bool widens = false, bool marks_unseen = false) {
    Encoding encoding{features.mean, features.scale, unit_length, widens};
    add_indicators(features.categories, encoding);
    if (raw_.has_missing) {
      encoding.drops = features.on_missing == OnMissing::drop;
      encoding.fill = encoding.drops ? features.mean : features.fill;
      if (encoding.drops) encoding.fill.resize(encoding.output_columns(data_.raw_columns()));
    }
    if (marks_unseen) add_unseen_indicators(features.categories, encoding);
    if (encoding.is_identity()) return raw_;
    data_.encode(std::move(encoding));
    return validate_input(data_, allowed_, for_prediction_);
  }

 private:
  ValueRange validate_raw() const {
    try {
      return validate_input(data_, allowed_, for_prediction_);
    } catch (const MissingValue& error) {
      throw InputError(message(error.what(),
                               " Or set --on-missing or on_missing= to 'drop', which skips such rows, or ",
                               for_prediction_ ? "fit with" : "to", " 'mean', which fills them in."));
    }
  }

  static void add_indicators(const Categories& categories, Encoding& encoding) {
    if (categorical_columns(categories) == 0) return;
    for (std::int32_t column = 0; const std::int32_t count : categories) {
      for (std::int32_t code = count > 0 ? 0 : -1; code < count; ++code) {
        encoding.sources.push_back(column);
        encoding.indicated.push_back(code);
      }
      ++column;
    }
  }

  static void add_unseen_indicators(const Categories& categories, Encoding& encoding) {
    for (std::int32_t column = 0; column < std::ssize(categories); ++column) {
      if (categories[column] == 0) continue;
      encoding.sources.push_back(column);
      encoding.indicated.push_back(-1 - categories[column]);
      if (!encoding.fill.empty()) encoding.fill.push_back(0);
      if (encoding.mean.empty()) continue;
      encoding.mean.push_back(0);
      encoding.scale.push_back(1);
    }
  }

  Dataset& data_;
  AllowedValues allowed_;
  bool for_prediction_;
  ValueRange raw_;
};

std::vector<double> means_to_fill_in(Dataset& data, const ValueRange& value_range) {
  std::vector<double> fill;
  for (const Moments& moments : column_moments(data, value_range, true)) {
    if (moments.weight == 0) {
      const std::vector<std::int32_t>& sources = data.encoding().sources;
      const Index column = sources.empty() ? std::ssize(fill) : sources[fill.size()];
      throw InputError(message("Every value in ", name_of_column(column, data.column_names()),
                               " is missing, so it has no mean. Leave it out."));
    }
    fill.push_back(data.precision() == Scalar::float32 ? static_cast<float>(moments.mean) : moments.mean);
  }
  return fill;
}

/// Indicators stay 0 or 1, as scaling would let a rare category outweigh every other column.
void learn_scales(Dataset& data, const ValueRange& value_range, Features& features) {
  const std::vector<std::int32_t>& indicated = data.encoding().indicated;
  for (const Moments& moments : column_moments(data, value_range, true)) {
    const bool is_number = indicated.empty() || indicated[features.mean.size()] < 0;
    features.mean.push_back(is_number ? moments.mean : 0);
    features.scale.push_back(is_number && moments.variance > 0 ? std::sqrt(moments.variance) : 1);
  }
}

ValueRange check_and_encode(Dataset& data, Index columns, const Features& features, bool unit_length, bool widens,
                            bool marks_unseen) {
  require_columns(data, columns);
  const auto count = static_cast<std::size_t>(feature_count(features.categories, columns));
  const bool is_scaled = features.mean.size() == count && features.scale.size() == count &&
                         std::ranges::all_of(features.scale, [](double scale) { return scale > 0; });
  if (!(is_scaled || features.mean.empty()) ||
      features.fill.size() != (features.on_missing == OnMissing::mean ? count : 0)) {
    throw InputError("The model's means and scales do not fit its columns.");
  }
  data.context().begin_stage("Checking", 2);
  const ValueRange value_range =
      Encoder(data, features.on_missing, true).encode(features, unit_length, widens, marks_unseen);
  if (value_range.has_missing) throw InputError("The model's means and scales must be finite.");
  return value_range;
}

}  // namespace

void check_categories(const Categories& categories, Index columns) {
  if (!categories.empty() && std::ssize(categories) != columns) {
    throw InputError(message("The numbers of categories are for ", categories.size(), " columns, not ", columns, "."));
  }
  for (const std::int32_t count : categories) {
    if (count >= 0 && count <= max_categories) continue;
    throw InputError(message("A column can have 0 to ", max_categories, " categories, not ", count, "."));
  }
}

Index feature_count(const Categories& categories, Index columns) {
  check_categories(categories, columns);
  Index count = columns;
  for (const std::int32_t levels : categories) count += std::max(levels - 1, 0);
  if (count <= std::max(columns, max_columns)) return count;
  throw InputError(message("With a column for each category there would be ", count, ", and the limit is ", max_columns,
                           ". Leave out the columns that have many categories."));
}

LearntFeatures learn_features(Dataset& data, const FeatureOptions& options, bool unit_length, bool widens) {
  feature_count(options.categories, data.raw_width());
  if (data.is_sparse() && options.standardize) {
    throw InputError(
        "standardize=True would make sparse rows dense. Scale them first, as with StandardScaler(with_mean=False).");
  }
  const bool fills = options.on_missing == OnMissing::mean;
  data.context().begin_stage("Checking", 2 + (fills ? 2 : 0) + (options.standardize ? 2 : 0));
  Encoder encoder(data, options.on_missing, false);
  Features features{options.categories, options.on_missing};
  if (fills) features.fill = means_to_fill_in(data, encoder.encode(features, false));
  if (options.standardize) learn_scales(data, encoder.encode(features, false), features);
  const ValueRange value_range = encoder.encode(features, unit_length, widens);
  const Index rows =
      data.encoding().drops ? std::llround(column_moments(data, value_range, false).front().weight) : data.rows();
  return {std::move(features), value_range, rows};
}

ValueRange apply_features(Dataset& data, Index columns, const Features& features, bool unit_length, bool widens) {
  return check_and_encode(data, columns, features, unit_length, widens, false);
}

ValueRange apply_features_with_unseen(Dataset& data, Index columns, const Features& features, bool unit_length) {
  return check_and_encode(data, columns, features, unit_length, false, true);
}

Index categorical_columns(const Categories& categories) {
  return std::ranges::count_if(categories, [](std::int32_t count) { return count > 0; });
}

void require_columns(const Dataset& data, Index columns) {
  const Index found = data.raw_width();
  if (found != columns) throw InputError(message("The data has ", found, " columns, but the model has ", columns, "."));
}

std::vector<double> standardized(const Features& features, std::vector<double> points) {
  for (std::size_t index = 0; index < points.size() && !features.mean.empty(); ++index) {
    const std::size_t column = index % features.mean.size();
    points[index] = (points[index] - features.mean[column]) / features.scale[column];
  }
  return points;
}

std::vector<double> unstandardized(const Features& features, std::vector<double> points) {
  for (std::size_t index = 0; index < points.size() && !features.mean.empty(); ++index) {
    const std::size_t column = index % features.mean.size();
    points[index] = points[index] * features.scale[column] + features.mean[column];
  }
  return points;
}

}  // namespace orefold
