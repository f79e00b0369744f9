#include "data/arrow_export.hpp"

#include <cerrno>

#include "data/arrow_batch.hpp"

namespace orefold {
namespace {

/// The private data of an exported schema or array. Each child stands alone, as a consumer may move it out.
template <class Description, class Struct>
struct Export {
  explicit Export(Description described) : description(std::move(described)), children(description.children.size()) {
    for (std::size_t child = 0; child < children.size(); ++child) {
      fill(std::move(description.children[child]), *children[child]);
      addresses.push_back(&*children[child]);
    }
  }

  static void fill(Description described, Struct& out) {
    auto* owned = new Export(std::move(described));
    out = {};
    describe(owned->description, out);
    out.n_children = std::ssize(owned->addresses);
    out.children = owned->addresses.data();
    out.private_data = owned;
    out.release = [](Struct* released) {
      delete static_cast<Export*>(released->private_data);
      released->release = nullptr;
    };
  }

  static void describe(ExportedField& field, ArrowSchema& out) {
    constexpr int nullable = 2;
    out.format = field.format.c_str();
    out.name = field.name.c_str();
    out.flags = nullable;
  }

  static void describe(ExportedArray& array, ArrowArray& out) {
    out.length = array.length;
    out.null_count = array.nulls;
    out.n_buffers = std::ssize(array.buffers);
    out.buffers = array.buffers.data();
  }

  Description description;
  std::vector<ArrowOwner<Struct>> children;
  std::vector<Struct*> addresses;
};

/// The private data of an exported stream.
struct ExportedStream {
  ExportedField schema;
  Index batches;
  BatchColumns columns_of;
  Index next = 0;

  void fill(ArrowSchema& out) const { Export<ExportedField, ArrowSchema>::fill(schema, out); }

  void fill(ArrowArray& out) {
    out = {};
    if (next == batches) return;
    std::vector<ExportedArray> columns = columns_of(next);
    const Index rows = columns.front().length;
    Export<ExportedArray, ArrowArray>::fill({rows, {nullptr}, nullptr, std::move(columns)}, out);
    ++next;
  }

  template <class Struct>
  static int get(ArrowArrayStream* stream, Struct* out) try {
    static_cast<ExportedStream*>(stream->private_data)->fill(*out);
    return 0;
  } catch (const std::bad_alloc&) {
    return ENOMEM;
  }
};

}  // namespace

void export_batches(std::vector<ExportedField> columns, Index batches, BatchColumns columns_of, ArrowArrayStream* out) {
  const auto no_message = [](ArrowArrayStream*) -> const char* { return nullptr; };
  const auto release = [](ArrowArrayStream* stream) {
    delete static_cast<ExportedStream*>(stream->private_data);
    stream->release = nullptr;
  };
  auto* stream = new ExportedStream{{"", "+s", std::move(columns)}, batches, std::move(columns_of)};
  *out = {ExportedStream::get<ArrowSchema>, ExportedStream::get<ArrowArray>, no_message, release, stream};
}

}  // namespace orefold
