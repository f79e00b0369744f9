#include "data/stream_source.hpp"

#include <algorithm>
#include <utility>

#include "core/message.hpp"
#include "data/spool.hpp"
#include "orefold/error.hpp"

namespace orefold {
namespace {

/// Returns the memory for two windows, the rest of the last batch, and the decoder.
Index bytes_for_reading(const Stream& stream, const Budget& budget, Index window_rows) {
  const Index rows = std::min(3 * window_rows, stream.rows.value_or(3 * window_rows));
  return rows * stream.schema.row_bytes() +
         std::min(stream.decoder_bytes, std::min(budget.limit(), budget.available()) / 4);
}

/// The reader of a stream. Workers turn the batches' columns into rows, so the thread that reads ahead has nothing to
/// do but read.
class StreamReader final : public Reader {
 public:
  /// `spool` may be null.
  StreamReader(const Stream& stream, Spool* spool)
      : stream_(stream),
        windows_(stream.open(), stream.schema.columns + (stream.schema.weighted ? 1 : 0)),
        spool_(spool) {}

  /// Starts or continues reading, for one pass.
  void resume(Context& context, Index window_rows) {
    Budget& budget = context.budget(host);
    reservation_ = {};
    reservation_ = budget.reserve(bytes_for_reading(stream_, budget, window_rows), "reading ahead");
    context_ = &context;
    window_rows_ = window_rows;
  }

  Index advance() override {
    read_ahead();
    const Index end = start_ + current_.rows() + ahead_.rows();
    if (stream_.rows && (end > *stream_.rows || (ahead_.rows() == 0 && end < *stream_.rows))) {
      throw InputError(message("The data changed while it was being read: it no longer has ", *stream_.rows, " rows."));
    }
    if (spool_ != nullptr) spool_->grow(end);
    start_ += current_.rows();
    current_ = std::exchange(ahead_, {});
    finished_ = current_.rows() == 0;
    if (finished_) reservation_ = {};
    return current_.rows();
  }

  void read_ahead() override {
    windows_.fill(ahead_, window_rows_, [&] { context_->poll(share_done()); });
  }

  bool is_stream() const override { return true; }

  Matrix values(Index first, Index count, std::byte* scratch) const override {
    const Schema& schema = stream_.schema;
    std::byte* in_spool = spool_ != nullptr ? spool_->values_in_memory(start_ + first) : nullptr;
    std::byte* rows = in_spool != nullptr ? in_spool : scratch;
    visit_real(schema.type,
               [&]<class T>(T) { current_.copy(first, count, 0, schema.columns, reinterpret_cast<T*>(rows)); });
    if (spool_ != nullptr && in_spool == nullptr) spool_->write_values(start_ + first, count, rows);
    return {rows, schema.type, count, schema.columns, schema.columns};
  }

  /// The weights are a stream's only column.
  const void* column(RowColumn /*column*/, Index first, Index count, std::byte* scratch) const override {
    auto* weights = reinterpret_cast<double*>(scratch);
    current_.copy(first, count, stream_.schema.columns, 1, weights);
    if (spool_ != nullptr) spool_->write_weights(start_ + first, count, weights);
    return weights;
  }

  bool is_finished() const { return finished_; }

  /// Reads the rest of the stream into the spool. It starts with the current window, which a failed pass may have left
  /// half-written.
  void drain() {
    const Schema& schema = stream_.schema;
    const Index room_per_row = round_up(schema.row_bytes(), sizeof(double));
    const Index length = 1 + std::min(window_rows_ / context_->threads(), (Index{1} << 18) / room_per_row);
    const Buffer scratch =
        context_->budget(host).allocate(context_->threads() * length * room_per_row, "a block of rows");
    const auto keep = [&](Index block, int worker) {
      const Index count = std::min(length, current_.rows() - block * length);
      std::byte* room = scratch.data() + worker * length * room_per_row;
      values(block * length, count, room);
      if (schema.weighted) column(RowColumn::weights, block * length, count, room);
    };
    do {
      context_->pool().run_beside(
          divide_up(current_.rows(), length), context_->threads(), keep, [&] { read_ahead(); },
          [&] { context_->poll(share_done()); });
    } while (advance() > 0);
  }

 private:
  double share_done() const {
    return stream_.rows ? static_cast<double>(start_) / static_cast<double>(*stream_.rows + 1) : 0;
  }

  const Stream& stream_;
  BatchWindows windows_;
  Spool* spool_;
  Context* context_ = nullptr;
  Index window_rows_ = 0;
  Reservation reservation_;
  BatchWindow current_;
  BatchWindow ahead_;
  Index start_ = 0;
  bool finished_ = false;
};

/// A source that keeps a stream's rows in a spool if it can, and otherwise opens the stream again for each pass.
class StreamSource final : public Source {
 public:
  StreamSource(Stream stream, const Budget& on_host)
      : Source(stream.schema), stream_(std::move(stream)), spool_(std::in_place, schema(), on_host) {}

  std::optional<Index> known_rows() override { return kept() != nullptr ? kept()->known_rows() : stream_.rows; }
  std::optional<Table> table() override { return kept() != nullptr ? kept()->table() : std::nullopt; }
  bool is_resident() override { return kept() != nullptr && kept()->is_resident(); }

  Index window_rows(const Budget& on_host) override {
    return kept() != nullptr ? kept()->window_rows(on_host) : rows_within(window_allowance(on_host));
  }

  Index reading_bytes(const Budget& on_host) override {
    if (kept() != nullptr) return kept()->reading_bytes(on_host);
    return bytes_for_reading(stream_, on_host, window_rows(on_host));
  }

  void finish_reading(Context& context) override {
    if (kept() != nullptr) return;
    if (!first_) begin_keeping(context.budget(host));
    if (!first_) return;
    first_->resume(context, window_rows(context.budget(host)));
    first_->drain();
  }

  std::shared_ptr<Reader> read(Context& context, Index window_rows) override {
    if (first_) finish_reading(context);
    if (kept() != nullptr) return kept()->read(context, window_rows);
    begin_keeping(context.budget(host));
    const auto reader = first_ ? first_ : std::make_shared<StreamReader>(stream_, nullptr);
    reader->resume(context, window_rows);
    return reader;
  }

  std::shared_ptr<Source> slice(Context& context, Index first, Index count) override {
    finish_reading(context);
    if (kept() == nullptr) {  // The rows exceed memory, so they go to a file as if they could not be read again.
      stream_.rows.reset();
      spool_.emplace(schema(), context.budget(host));
      finish_reading(context);
    }
    std::shared_ptr<Source> part = kept()->slice(context, first, count);
    is_sliced_ = true;
    return part;
  }

  void release_memory(Context& context) override {
    if (!spool_ || is_sliced_) return;
    if (stream_.rows && !spool_->is_on_disk()) return forget();
    const bool is_complete = kept() != nullptr;
    if (!spool_->is_on_disk()) {
      spool_->move_to_disk();
      if (is_complete) kept_ = spool_->contents();
    }
    if (is_complete) kept_->release_memory(context);
  }

 private:
  /// Sets `first_`, unless there is no room for the rows and the stream can be opened again.
  void begin_keeping(Budget& budget) {
    const Reservation for_reading = budget.reserve_up_to(reading_bytes(budget));
    if (spool_ && stream_.rows && !find_room(*stream_.rows)) forget();
    if (!spool_) return;
    spool_->grow(stream_.rows.value_or(0));
    first_ = std::make_shared<StreamReader>(stream_, &*spool_);
  }

  /// Returns whether the spool can keep the rows. A disk is worth using because decoding takes several times as long as
  /// mapping a file of plain rows.
  bool find_room(Index rows) {
    return spool_->fits_in_memory(rows) || (stream_.decoder_bytes > 0 && spool_->start_on_disk(rows));
  }

  void forget() {
    first_.reset();
    kept_.reset();
    spool_.reset();
  }

  /// Returns the source of the spooled rows, or null until the first reader has finished.
  Source* kept() {
    if (first_ && first_->is_finished()) {
      kept_ = spool_->contents();
      first_.reset();
    }
    return kept_.get();
  }

  Stream stream_;
  std::optional<Spool> spool_;
  std::shared_ptr<StreamReader> first_;  // This reader fills the spool. It outlives a failed pass, to go on later.
  std::unique_ptr<Source> kept_;
  bool is_sliced_ = false;
};

}  // namespace

std::unique_ptr<Source> open_stream(Stream stream, const Budget& on_host) {
  return std::make_unique<StreamSource>(std::move(stream), on_host);
}

}  // namespace orefold
