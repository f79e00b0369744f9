#include "kernels/query_scan.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "kernels/filter_bound.hpp"
#include "kernels/tile_memory.hpp"

namespace orefold {
namespace {

/// Laying out a batch for a screen costs as much as measuring it against this many queries.
constexpr Index most_unscreened = 2;

/// Measuring a pair costs about as much as taking this many by direct differences in place of 16-bit products.
constexpr Index measuring_cost = 6;
constexpr int direct_batches_after_waste = 32;

constexpr Index queries_between_polls = 256;
constexpr Index groups_between_polls = 256;

template <class Real>
std::vector<Real> scaled_and_padded(Context& context, const Points& queries, double scale) {
  const Index padded_size = round_up(queries.count(), filter_group) * queries.columns;
  std::vector<Real> values;
  values.reserve(padded_size);
  for (Index query = 0; query < queries.count(); ++query) {
    if (query % queries_between_polls == 0) context.poll();
    values.resize(values.size() + queries.columns);
    std::ranges::transform(queries[query], values.end() - queries.columns,
                           [&](double value) { return static_cast<Real>(value * scale); });
  }
  values.resize(padded_size);
  return values;
}

}  // namespace

/// The scan of up to `filter_batch` rows against all of a job's queries.
template <class T>
class QueryScan::Batch {
 public:
  Batch(const QueryScan& scan, Worker& worker, const Job& job, Index first, ResultHandler& handler)
      : scan_(scan),
        kernels_(*scan.kernels_.rows<T>().screens),
        worker_(worker),
        handler_(handler),
        columns_(scan.queries_.columns),
        rows_(static_cast<const T*>(job.rows) + first * columns_),
        first_row_(job.first_row + first),
        error_factor_(1 + static_cast<float>(columns_ + 8) * 0x1p-22F) {
    packed_.tiles = worker.tiles.data<float>();
    packed_.count = static_cast<int>(std::min<Index>(filter_batch, job.count - first));
  }

  /// Starts at group `start` and goes round, so that workers seldom want the same list at once.
  void run(Index first_query, Index last_query, Index start) {
    if (!scan_.is_screened_) return measure_everything(first_query, last_query);
    worker_.direct_batches = std::max(worker_.direct_batches - 1, 0);
    use(scan_.coarse_ && worker_.direct_batches == 0);
    const Index groups = divide_up(last_query - first_query, filter_group);
    for (Index turn = 0; turn < groups; ++turn) {
      if (turn % groups_between_polls == 0) scan_.context_.poll_within_task();
      const Index first = first_query + (start + turn) % groups * filter_group;
      screen(first, static_cast<int>(std::min<Index>(filter_group, last_query - first)));
      if (is_coarse_ && wasted_ * measuring_cost > Index{filter_batch} * filter_group * (turn + 2)) {
        worker_.direct_batches = direct_batches_after_waste;
        use(false);
      }
    }
  }

 private:
  void use(bool coarse) {
    is_coarse_ = coarse;
    if (coarse) return kernels_.pack_coarsely(view_of(*scan_.fine_), scan_.coarse_->bounds.row_error, rows_, packed_);
    if (scan_.scaled_floats_.empty()) return lay_out<double>();
    lay_out<float>();
  }

  /// Rows past the count repeat the last one.
  template <class Real>
  void lay_out() {
    const auto scale = static_cast<Real>(scan_.scale_);
    for (int row = 0; row < round_up(packed_.count, direct_tile_rows); ++row) {
      const T* from = rows_ + std::min(row, packed_.count - 1) * columns_;
      Real* to =
          worker_.tiles.template data<Real>() + (row - row % direct_tile_rows) * columns_ + row % direct_tile_rows;
      for (Index column = 0; column < columns_; ++column) {
        to[column * direct_tile_rows] = static_cast<Real>(from[column]) * scale;
      }
    }
  }

  template <class Real>
  void screen_directly(const std::vector<Real>& queries, Index first) {
    scan_.kernels_.template rows<Real>().screens->screen_directly(
        &queries[first * columns_], columns_, worker_.tiles.template data<Real>(), packed_.count, screened_);
  }

  double ceiling_of(Index position) const { return handler_.ceiling(scan_.number_at(position)); }

  float limit_of(double ceiling) const {
    return static_cast<float>(std::min(ceiling * scan_.scale_ * scan_.scale_, 0x1p120)) * error_factor_ +
           underflow_allowance;
  }

  void screen(Index first, int members) {
    for (int member = 0; member < filter_group; ++member) {
      screened_.limits[member] = member < members ? limit_of(ceiling_of(first + member)) : -HUGE_VALF;
    }
    if (is_coarse_) {
      kernels_.screen_coarsely(view_of(*scan_.coarse_), first, packed_, screened_);
    } else if (scan_.scaled_floats_.empty()) {
      screen_directly(scan_.scaled_doubles_, first);
    } else {
      screen_directly(scan_.scaled_floats_, first);
    }
    for (int member = 0; member < members; ++member) refine(first + member, member);
  }

  /// The limit falls as rows are offered, so each mark is tested again.
  void refine(Index query, int member) {
    float limit = screened_.limits[member];
    for (int word = 0; word < ScreenResult::words; ++word) {
      for (std::uint64_t marks = screened_.marks[member][word]; marks != 0; marks &= marks - 1) {
        const int row = 64 * word + std::countr_zero(marks);
        if (screened_.bounds[member][row] <= limit && queue(query, row)) limit = limit_of(ceiling_of(query));
      }
    }
    measure_queued(query);
  }

  void measure_everything(Index first_query, Index last_query) {
    for (Index query = first_query; query < last_query; ++query) {
      for (int row = 0; row < packed_.count; ++row) queue(query, row);
      measure_queued(query);
    }
  }

  /// Returns true if that filled the queue, which has then been measured.
  bool queue(Index query, int row) {
    queued_[queue_size_++] = row;
    if (queue_size_ < rows_in_flight) return false;
    measure_queued(query);
    return true;
  }

  void measure_queued(Index query) {
    const int count = std::exchange(queue_size_, 0);
    if (count == 0) return;
    std::array<const T*, rows_in_flight> starts{};
    for (int item = 0; item < rows_in_flight; ++item)
      starts[item] = rows_ + queued_[std::min(item, count - 1)] * columns_;
    std::array<double, rows_in_flight> keys{};
    kernels_.measure_rows(scan_.queries_[query].data(), starts.data(), columns_, keys.data());
    const double ceiling = ceiling_of(query);
    std::array<KeyedRow, rows_in_flight> entries{};
    int kept = 0;
    for (int item = 0; item < count; ++item) {
      entries[kept] = {keys[item], first_row_ + queued_[item]};
      kept += keys[item] <= ceiling ? 1 : 0;
    }
    wasted_ += count - kept;
    if (kept > 0) handler_.offer(scan_.number_at(query), std::span(entries).first(kept));
  }

  const QueryScan& scan_;
  const ScreenKernels<T>& kernels_;
  Worker& worker_;
  ResultHandler& handler_;
  Index columns_;
  const T* rows_;
  Index first_row_;
  float error_factor_;  // Covers the rounding of direct differences, and of the limit itself.
  bool is_coarse_ = false;
  Index wasted_ = 0;
  std::array<int, rows_in_flight> queued_{};
  int queue_size_ = 0;
  CoarseBatch packed_{};
  alignas(64) ScreenResult screened_{};
};

QueryScan::QueryScan(Context& context, const Matrix& queries, Scalar row_type, double magnitude)
    : context_(context),
      kernels_(cpu_kernels(context.instruction_set())),
      budget_(context.budget(host)),
      row_type_(row_type),
      scale_(filter_scale(magnitude, row_type)),
      queries_{queries.columns, {}},
      workers_(context.threads()) {
  queries_.values.reserve(queries.rows * queries.columns);
  visit_real(queries.type, [&]<class T>(T) {
    for (Index number = 0; number < queries.rows; ++number) {
      if (number % queries_between_polls == 0) context.poll();
      const T* values = static_cast<const T*>(queries.data) + number * queries.columns;
      if (is_missing(*values)) continue;
      numbers_.push_back(number);
      queries_.values.insert(queries_.values.end(), values, values + queries.columns);
    }
  });
  const bool are_floats = queries.type == Scalar::float32 && row_type == Scalar::float32;
  tile_bytes_ = std::max(filter_batch * queries.columns * (are_floats ? 4 : 8), CoarseBatch::bytes(queries.columns));
  is_screened_ = size() > most_unscreened && tile_bytes_ <= tile_allowance(budget_);
  if (!is_screened_) return;
  if (are_floats) {
    scaled_floats_ = scaled_and_padded<float>(context, queries_, scale_);
  } else {
    scaled_doubles_ = scaled_and_padded<double>(context, queries_, scale_);
  }
  if (!CoarseTables::suit(queries.columns)) return;
  std::vector<Label> order(size());
  std::iota(order.begin(), order.end(), 0);
  coarse_.emplace(context, fine_.emplace(context, queries_, scale_, filter_group), order);
}

void QueryScan::scan(int worker, const Job& job, ResultHandler& handler) {
  Worker& own = workers_[worker];
  if (!own.tiles) own.tiles = budget_.allocate(worker_bytes(), "row tiles");
  const Index start = (job.last_query - job.first_query) / filter_group * worker / std::ssize(workers_);
  visit_real(row_type_, [&]<class T>(T) {
    for (Index first = 0; first < job.count; first += filter_batch) {
      Batch<T>(*this, own, job, first, handler).run(job.first_query, job.last_query, start);
    }
  });
}

}  // namespace orefold
