#include "data/arrow_stream.hpp"

#include <system_error>

#include "core/message.hpp"
#include "orefold/error.hpp"

namespace orefold {
namespace {

void check(int status, ArrowArrayStream& arrow) {
  if (status == 0) return;
  const char* complaint = arrow.get_last_error(&arrow);
  const std::string cause = complaint != nullptr ? complaint : std::generic_category().message(status);
  throw InputError(message("The Arrow stream cannot be read: ", cause));
}

}  // namespace

Stream stream_of(ArrowArrayStream* arrow) {
  if (arrow == nullptr || arrow->release == nullptr) throw InputError("The Arrow stream is null, or was released.");
  const auto owner = std::make_shared<ArrowOwner<ArrowArrayStream>>(*arrow);
  ArrowOwner<ArrowSchema> described;
  check((*owner)->get_schema(&**owner, &*described), **owner);
  const std::vector<ArrowField> fields = fields_of(*described);

  Schema schema{Scalar::float32, std::ssize(fields)};
  for (const ArrowField& field : fields) {
    schema.names.push_back(field.name);
    if (field.type != Scalar::float32) schema.type = Scalar::float64;
  }
  NextBatch next = [owner, fields]() -> std::shared_ptr<const ArrowBatch> {
    ArrowOwner<ArrowArray> array;
    check((*owner)->get_next(&**owner, &*array), **owner);
    return array->release != nullptr ? std::make_shared<ArrowBatch>(fields, *array) : nullptr;
  };
  return {std::move(schema), [next] { return next; }, std::nullopt};
}

}  // namespace orefold
