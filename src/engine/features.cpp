#include "engine/features.hpp"

#include <cmath>

#include "engine/moments.hpp"

namespace orefold {
namespace {

Extent encode(Dataset& data, const Encoding& encoding, const Extent& raw) {
  if (encoding.is_identity()) return raw;
  data.encode(encoding);
  return survey(data);
}

}  // namespace

Extent learn_features(Dataset& data, bool standardize, bool unit_length) {
  data.context().begin_stage("Checking", 1 + (standardize ? 2 : 0) + (standardize || unit_length ? 1 : 0));
  const Extent raw = survey(data);
  Encoding encoding{{}, {}, unit_length};
  if (standardize) {
    Moments moments = column_moments(data, raw, true);
    encoding.mean = std::move(moments.mean);
    for (const double variance : moments.variance) encoding.scale.push_back(variance > 0 ? std::sqrt(variance) : 1);
  }
  return encode(data, encoding, raw);
}

Extent apply_features(Dataset& data, const Encoding& encoding) {
  data.context().begin_stage("Checking", encoding.is_identity() ? 1 : 2);
  return encode(data, encoding, survey(data));
}

}  // namespace orefold
