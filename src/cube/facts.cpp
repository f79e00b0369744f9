#include "cube/facts.hpp"

#include <cstring>
#include <mutex>
#include <shared_mutex>

#include "core/message.hpp"
#include "cube/column_reader.hpp"
#include "orefold/error.hpp"

namespace orefold::cube {
namespace {

using keyed::Column;
using keyed::Values;

constexpr Index host_piece_rows = 1 << 16;

/// Ties a field of the schema to the input's column.
struct InputField {
  int position;  // This is the column's position in the input.
  ColumnReader reader;
  bool starts_pair;

  bool has_buckets() const { return reader.column().values == KeptValues::buckets; }
};

/// Makes the ordinals of the fields that have buckets give those.
void map_to_buckets(std::span<const InputField> fields, std::span<Values> columns) {
  for (Index number = 0; const InputField& field : fields) {
    Values& ordinals = columns[Facts::ordinals_of(number++)];
    if (field.has_buckets())
      ordinals = {.column = ordinals.column, .map = keyed::Map::bucket, .number = field.reader.column().type.number()};
  }
}

std::vector<InputField> fields_of(const Schema& schema, Input& input) {
  std::vector<InputField> fields;
  for (Axis& column : schema.fields()) {
    const int position = input.choose(column.name);
    const Index measure = std::ssize(fields) - std::ssize(schema.axes);
    const bool starts_pair = measure >= 0 && (schema.measures[measure].kept & keeps_products) != 0;
    fields.push_back({position, {std::move(column), input.format(position)}, starts_pair});
  }
  return fields;
}

/// Returns pieces that are views of the caller's own arrays, or copies if a field has buckets.
keyed::Pieces view_arrays(keyed::Workspace& workspace, std::span<const InputField> fields, Input& input) {
  const std::optional<InputBatch> batch = input.next();
  if (!batch) return {};
  const Index piece_rows = workspace.place() == host ? host_piece_rows : batch->rows;
  keyed::Pieces pieces(divide_up(batch->rows, piece_rows));
  workspace.vectors().for_each(std::ssize(pieces), [&](Index number, keyed::Vectors& own) {
    keyed::Piece& piece = pieces[number];
    piece.size = std::min(piece_rows, batch->rows - number * piece_rows);
    for (const InputField& field : fields) {
      const Column numbers = batch->chunks[field.position].numbers.from(number * piece_rows);
      piece.columns.insert(piece.columns.end(), {numbers, Column::constant(1)});
    }
    std::vector<Values> columns;
    columns.reserve(piece.columns.size());
    for (const Column& column : piece.columns) columns.push_back({column});
    if (std::ranges::none_of(fields, &InputField::has_buckets)) {
      piece.ranges = own.ranges(columns, piece.size);
      return;
    }
    map_to_buckets(fields, columns);
    piece = workspace.make_piece(own, columns, piece.size, true);
  });
  return pieces;
}

/// Lists the rows of one piece, which may come from many small batches.
struct PieceRows {
  struct BatchSlice {
    std::shared_ptr<const InputBatch> batch;
    Index first;
    Index count;
  };

  std::vector<BatchSlice> parts;
  Index rows = 0;
};

/// Reads facts on the host. The calling thread reads the next batches while the others turn the last ones into pieces.
class HostReader {
 public:
  HostReader(keyed::Workspace& workspace, Input& input, std::span<const InputField> fields, std::size_t axes,
             bool for_gpu)
      : workspace_(workspace), input_(input), fields_(fields), mutexes_(axes) {
    facts_.text_pools.resize(axes);
    const Index threads = workspace.context().threads();
    const Index row_bytes = 17 * std::ssize(fields_) + 64;
    const Index rows = workspace.work_bytes() / 4 / row_bytes;
    // Each piece has a description that stays in memory, so a tight limit takes fewer threads and not tiny pieces.
    const Index least_rows = std::clamp<Index>(rows / 4, 256, host_piece_rows / 4);
    piece_rows_ = std::clamp<Index>(rows / (4 * threads), least_rows, host_piece_rows * (for_gpu ? 4 : 1));
    window_pieces_ = std::clamp<Index>(rows / 2 / piece_rows_, 1, (for_gpu ? 2 : 8) * threads);
  }

  Facts read() {
    Context& context = workspace_.context();
    std::vector<PieceRows> window = next_window();
    while (!window.empty()) {
      const Index start = std::ssize(facts_.pieces);
      facts_.pieces.resize(start + window.size());
      const auto convert = [&](Index task, int /*worker*/) { facts_.pieces[start + task] = piece_of(window[task]); };
      std::vector<PieceRows> next;
      context.poll();
      if (has_ended_) {
        context.pool().run(std::ssize(window), convert);
      } else {
        context.pool().run_beside(
            std::ssize(window), context.threads(), convert, [&] { next = next_window(); }, [&] { context.poll(); });
      }
      window = std::move(next);
    }
    return std::move(facts_);
  }

 private:
  std::vector<PieceRows> next_window() {
    std::vector<PieceRows> window;
    while (!has_ended_) {
      if (!batch_ || used_ == batch_->rows) {
        workspace_.context().poll();
        std::optional<InputBatch> batch = input_.next();
        has_ended_ = !batch;
        if (batch) batch_ = std::make_shared<InputBatch>(*std::move(batch));
        used_ = 0;
        continue;
      }
      // A piece from one batch is made without a copy, so only a short piece takes rows of the next batch.
      if (window.empty() || window.back().rows >= piece_rows_ / 2) {
        if (std::ssize(window) == window_pieces_) break;
        window.emplace_back();
      }
      const Index count = std::min(batch_->rows - used_, piece_rows_ - window.back().rows);
      window.back().parts.push_back({batch_, used_, count});
      window.back().rows += count;
      used_ += count;
    }
    return window;
  }

  keyed::Piece piece_of(const PieceRows& task) {
    std::vector<Buffer> buffers;
    std::vector<Values> columns;
    for (Index field = 0; field < std::ssize(fields_); ++field) {
      const PieceRows::BatchSlice& part = task.parts.front();
      const ColumnChunk& chunk = part.batch->chunks[fields_[field].position];
      if (task.parts.size() == 1 && fields_[field].reader.is_plain() && !chunk.may_have_nulls()) {
        columns.insert(columns.end(), {{chunk.numbers.from(part.first)}, {Column::constant(1)}});
        continue;
      }
      const Buffer& buffer = buffers.emplace_back(workspace_.budget().allocate(9 * task.rows, "a block of rows"));
      auto* valid = buffer.data<std::uint8_t>() + 8 * task.rows;
      const bool has_nulls = convert(field, task, {buffer.data<Integer>(), static_cast<std::size_t>(task.rows)}, valid);
      columns.insert(columns.end(),
                     {{Column::of(buffer.data<Integer>())}, {has_nulls ? Column::of(valid) : Column::constant(1)}});
    }
    map_to_buckets(fields_, columns);
    for (Index field = 0; field < std::ssize(fields_); ++field) {
      if (fields_[field].starts_pair) buffers.push_back(share_nulls(field, columns, task.rows));
    }
    return workspace_.make_piece(keyed::serial_vectors(), columns, task.rows, true);
  }

  /// Makes both fields of a pair NULL wherever either is, and the second zero there. Returns the memory of the new
  /// columns.
  Buffer share_nulls(Index first, std::span<Values> columns, Index rows) const {
    Column& one = columns[Facts::validity_of(first)].column;
    Column& other = columns[Facts::validity_of(first + 1)].column;
    if (one.is_constant() && other.is_constant()) return {};
    Buffer buffer = workspace_.budget().allocate(8 * rows, "a block of rows");
    keyed::serial_vectors().load({one, other}, rows, buffer.data<Integer>());
    one = other = Column::of(buffer.data<Integer>());
    Values& second = columns[Facts::ordinals_of(first + 1)];
    second.guard = other;
    second.otherwise = fields_[first + 1].reader.column().type.kind == Kind::unsigned_integer ? INT64_MIN : 0;
    return buffer;
  }

  /// Fills a field's ordinals and whether each is valid, and returns whether some are not.
  bool convert(Index field, const PieceRows& task, std::span<Integer> ordinals, std::uint8_t* valid) {
    const auto& [position, reader, starts_pair] = fields_[field];
    const bool keeps_text = field < std::ssize(facts_.text_pools);  // A measure only counts its text.
    Interner own;
    Index done = 0;
    for (const auto& [batch, first, count] : task.parts) {
      reader.read(*batch, batch->chunks[position], first, ordinals.subspan(done, count), valid + done,
                  keeps_text ? &own : nullptr);
      done += count;
    }
    const bool has_nulls = std::memchr(valid, 0, ordinals.size()) != nullptr;
    if (has_nulls) {
      const Index first_valid = std::find(valid, valid + task.rows, 1) - valid;
      const Integer filler = first_valid < task.rows ? ordinals[first_valid] : 0;
      for (Index row = 0; row < task.rows; ++row) ordinals[row] = valid[row] != 0 ? ordinals[row] : filler;
    }
    if (own.texts().size() == 0) return has_nulls;
    const std::vector<Integer> numbers = intern_texts(field, own.texts());
    for (Integer& ordinal : ordinals) ordinal = numbers[ordinal];
    return has_nulls;
  }

  /// Interns a piece's distinct texts for the whole axis. Threads wait for each other only to add new ones.
  std::vector<Integer> intern_texts(Index axis, const Texts& texts) {
    std::vector<Integer> numbers(texts.size());
    auto& [interner, memory] = facts_.text_pools[axis];
    {
      const std::shared_lock shared(mutexes_[axis]);
      for (Index number = 0; number < texts.size(); ++number) numbers[number] = interner.find(texts[number]);
    }
    if (std::ranges::min(numbers) >= 0) return numbers;
    const std::scoped_lock lock(mutexes_[axis]);
    for (Index number = 0; number < texts.size(); ++number) {
      if (numbers[number] < 0) numbers[number] = interner.number_of(texts[number]);
    }
    if (memory.bytes() == interner.bytes()) return numbers;
    memory = {};
    const std::string purpose = message("the distinct values of '", fields_[axis].reader.column().name, "'");
    memory = workspace_.budget().reserve(interner.bytes(), purpose);
    return numbers;
  }

  keyed::Workspace& workspace_;
  Input& input_;
  std::span<const InputField> fields_;
  std::vector<std::shared_mutex> mutexes_;
  Index piece_rows_;
  Index window_pieces_;
  std::shared_ptr<const InputBatch> batch_;
  Index used_ = 0;
  bool has_ended_ = false;
  Facts facts_;
};

}  // namespace

Facts read_facts(keyed::Workspace& workspace, const Schema& schema, Input& input, bool for_gpu) {
  const std::vector<InputField> fields = fields_of(schema, input);
  const auto converted = std::ranges::find_if(fields, [](const InputField& field) { return !field.reader.is_plain(); });
  if (workspace.place() == host && (for_gpu || !input.array_rows() || converted != fields.end())) {
    return HostReader(workspace, input, fields, schema.axes.size(), for_gpu).read();
  }
  if (converted != fields.end()) {
    const Axis& column = converted->reader.column();
    throw InputError(message("Column '", column.name, "' is on a GPU, and in the cube it is ", name_of(column.type),
                             ". Cast it to that."));
  }
  Facts facts{view_arrays(workspace, fields, input), {}};
  facts.text_pools.resize(schema.axes.size());
  return facts;
}

}  // namespace orefold::cube
