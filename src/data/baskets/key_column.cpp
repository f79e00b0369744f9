#include "data/baskets/key_column.hpp"

namespace orefold {

KeyColumn::KeyColumn(const ArrowSchema& schema, const ArrowArray& array, const char* what)
    : array_(array), what_(what) {
  const std::string_view format = schema.format;
  const std::optional<Scalar> number = number_of_format(format);
  const bool is_nested = schema.dictionary != nullptr && schema.dictionary->dictionary != nullptr;
  if (number && *number > Scalar::float64 && !is_nested) {
    type_ = *number;
  } else if (format == "n") {
    layout_ = Layout::nulls;
  } else if (format == "u" || format == "U" || format == "vu") {
    layout_ = format == "u" ? Layout::text : format == "U" ? Layout::long_text : Layout::text_view;
  } else {
    throw InputError(message("The ", what, " must be integers or text, but their Arrow format is '", format, "'."));
  }
  if ((layout_ != Layout::nulls && array.n_buffers < 2) ||
      (schema.dictionary != nullptr) != (array.dictionary != nullptr)) {
    throw InputError(message("The ", what, " of an Arrow batch do not match its schema."));
  }
  if (schema.dictionary != nullptr)
    dictionary_ = std::make_unique<KeyColumn>(*schema.dictionary, *array.dictionary, what);
}

void KeyColumn::reject_huge() const {
  throw InputError(message("The ", what_, " have an integer of 2^63 or more. Cast them to text."));
}

}  // namespace orefold
