#include "engine/open_data.hpp"

#include "data/arrow_stream.hpp"
#include "data/npy.hpp"
#include "data/table_source.hpp"
#include "orefold/error.hpp"

namespace orefold {

using detail::OpenData;

namespace {

std::unique_ptr<OpenData> opened(const Config& config, const OpenData::Open& open) {
  return together(config, [&] { return std::make_unique<OpenData>(config, open); });
}

}  // namespace

OpenData& OpenData::of(const Data& data) {
  if (!data.open_) throw InputError("This Data has been moved from.");
  return *data.open_;
}

Dataset& OpenData::Call::shared_dataset() const {
  // Nothing is known of a function's cost, so under "auto" it runs where the rows are.
  if (!open_.dataset_) open_.dataset_ = open_dataset(open_.context_, open_.source_, {});
  return *open_.dataset_;
}

std::unique_ptr<Dataset> OpenData::Call::own_dataset(const Workload& workload,
                                                     const std::optional<ColumnArray>& y) const {
  open_.dataset_.reset();
  return open_dataset(open_.context_, y ? with_column(open_.source_, *y) : open_.source_, workload);
}

Data::Data(std::unique_ptr<OpenData> open) : open_(std::move(open)) {}

Data::Data(const Matrix& rows, const Config& config)
    : Data(opened(config, [&](const Budget&) { return std::make_shared<TableSource>(Table{rows, {}, {}}); })) {}

Data Data::from_npy(const std::filesystem::path& file, const Config& config) {
  return Data(opened(config, [&](const Budget& budget) { return open_npy(file, budget); }));
}

Data Data::from_arrow(ArrowArrayStream* stream, const Config& config) {
  const Stream taken = stream_of(stream);
  return Data(opened(config, [&](const Budget& budget) { return open_stream(taken, budget); }));
}

Data::Data(Data&& other) noexcept = default;
Data& Data::operator=(Data&& other) noexcept = default;
Data::~Data() = default;

std::int64_t Data::rows() {
  const OpenData::Call call(*this);
  return call.source().count_rows(call.context());
}

std::int64_t Data::columns() const {
  return OpenData::of(*this).schema().columns;
}

const std::vector<std::string>& Data::column_names() const {
  return OpenData::of(*this).schema().names;
}

}  // namespace orefold
