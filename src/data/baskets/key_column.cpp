#include "data/baskets/key_column.hpp"

namespace orefold {

KeyColumn::KeyColumn(const ArrowSchema& schema, const ArrowArray& array, const char* what)
    : array_(array), what_(what), format_(decode_format(schema)) {
  const ArrowType type = format_.type;
  // A dictionary's own KeyColumn checks the type of its values.
  if (!format_.index && type != ArrowType::integer && type != ArrowType::text && type != ArrowType::null) {
    throw InputError(
        message("The ", what, " must be integers or text, but their Arrow format is '", schema.format, "'."));
  }
  if (!format_.matches(array)) {
    throw InputError(message("The ", what, " of an Arrow batch do not match its schema."));
  }
  if (format_.index) dictionary_ = std::make_unique<KeyColumn>(*schema.dictionary, *array.dictionary, what);
}

void KeyColumn::reject_huge() const {
  throw InputError(message("The ", what_, " have an integer of 2^63 or more. Cast them to text."));
}

}  // namespace orefold
