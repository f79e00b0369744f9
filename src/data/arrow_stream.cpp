#include "data/arrow_stream.hpp"

#include <system_error>

#include "core/message.hpp"
#include "orefold/error.hpp"

namespace orefold {
namespace {

ArrowArrayStream& usable(ArrowArrayStream* stream) {
  if (stream == nullptr || stream->release == nullptr) throw InputError("The Arrow stream is null, or was released.");
  return *stream;
}

}  // namespace

ArrowStream::ArrowStream(ArrowArrayStream* stream) : stream_(usable(stream)) {
  check(stream_->get_schema(&*stream_, &*schema_));
  require_record_batches(*schema_);
}

std::shared_ptr<ArrowOwner<ArrowArray>> ArrowStream::next() {
  auto batch = std::make_shared<ArrowOwner<ArrowArray>>();
  check(stream_->get_next(&*stream_, &**batch));
  return (*batch)->release != nullptr ? batch : nullptr;
}

void ArrowStream::check(int status) {
  if (status == 0) return;
  const char* error_text = stream_->get_last_error(&*stream_);
  const std::string cause = error_text != nullptr ? error_text : std::generic_category().message(status);
  throw InputError(message("The Arrow stream cannot be read: ", cause));
}

Stream stream_of(ArrowArrayStream* arrow) {
  const auto stream = std::make_shared<ArrowStream>(arrow);
  const std::vector<ArrowField> fields = fields_of(stream->schema());

  Schema schema{Scalar::float32, std::ssize(fields)};
  for (const ArrowField& field : fields) {
    schema.names.push_back(field.name);
    if (field.format.scalar != Scalar::float32) schema.type = Scalar::float64;
  }
  NextBatch next = [stream, fields]() -> std::shared_ptr<const ArrowBatch> {
    const auto batch = stream->next();
    return batch ? std::make_shared<ArrowBatch>(fields, **batch) : nullptr;
  };
  return {std::move(schema), [next] { return next; }, std::nullopt};
}

}  // namespace orefold
