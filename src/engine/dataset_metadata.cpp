#include "engine/dataset_metadata.hpp"

#include "core/message.hpp"
#include "orefold/error.hpp"

namespace orefold {
namespace {

void require_alike(const Schema& one, const Schema& other) {
  if (one.layout != other.layout) {
    throw InputError("Some parts of the data are sparse, and others dense. Make them all one or the other.");
  }
  if (one.columns != other.columns || one.sparse_width != other.sparse_width) {
    throw InputError(message("One part of the data has ", std::max(one.columns, one.sparse_width),
                             " columns, but another has ", std::max(other.columns, other.sparse_width), "."));
  }
  if (!one.names.empty() && !other.names.empty() && one.names != other.names) {
    const auto [mine, theirs] = std::ranges::mismatch(one.names, other.names);
    throw InputError(message("One part of the data has the column '", *mine, "' where another has '", *theirs, "'."));
  }
  if (one.weighted != other.weighted) throw InputError("Some parts of the data have sample_weight, and others none.");
}

}  // namespace

DatasetMetadata DatasetMetadata::of(Context& context, Source& source) {
  return {source.schema(), source.count_rows(context)};
}

DatasetMetadata DatasetMetadata::concatenate(std::span<const DatasetMetadata> parts) {
  DatasetMetadata whole{parts.front().schema};
  for (const auto& [schema, rows] : parts) {
    if (rows == 0) continue;
    if (whole.rows == 0) whole.schema = schema;
    require_alike(whole.schema, schema);
    if (schema.type != Scalar::float32) whole.schema.type = Scalar::float64;
    whole.rows += rows;
  }
  return whole;
}

Bytes DatasetMetadata::to_bytes() const {
  Archive archive;
  archive.put("rows", rows);
  archive.put("type", schema.type);
  archive.put("columns", schema.columns);
  archive.put("weighted", schema.weighted);
  archive.put("layout", schema.layout);
  archive.put("sparse_width", schema.sparse_width);
  archive.put("labelled", schema.labelled);
  archive.put("target_count", schema.target_count);
  archive.put("names", Index{std::ssize(schema.names)});
  for (Index column = 0; const std::string& name : schema.names) archive.put(std::to_string(column++), name);
  return archive.to_bytes();
}

DatasetMetadata DatasetMetadata::parse(std::span<const std::byte> bytes) {
  const Archive archive = Archive::parse(bytes);
  Schema schema{.type = archive.get<Scalar>("type"),
                .columns = archive.get<Index>("columns"),
                .weighted = archive.get<bool>("weighted"),
                .layout = archive.get<FeatureLayout>("layout"),
                .sparse_width = archive.get<Index>("sparse_width"),
                .labelled = archive.get<bool>("labelled"),
                .target_count = archive.get<Index>("target_count")};
  schema.names.resize(archive.get<Index>("names"));
  for (Index column = 0; std::string& name : schema.names) name = archive.get<std::string>(std::to_string(column++));
  return {std::move(schema), archive.get<Index>("rows")};
}

}  // namespace orefold
