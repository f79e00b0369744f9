#include "mining/kmeans/stripes.cuh"
#include "mining/kmeans/wide_labeller.cuh"

namespace orefold::kmeans {
namespace {

using namespace gpu::nearest;
using gpu::FilterResult;
using gpu::first_item;
using gpu::item_step;

/// With more spans, fewer panels of long rows are in use at once, and they stay in the cache.
constexpr Index most_spans = 4;
constexpr Index steps_per_span = 192;

/// Sketching a row takes as long as its product with this many centres.
constexpr Index sketching_cost = 448;

/// Listing the stale rows means a wait for their number, in which the tensor cores could multiply this many values.
constexpr Index listing_cost = Index{1} << 29;

constexpr Index scratch_per_row =
    most_spans * sizeof(TopTwoProducts) + sizeof(FilterResult) + sizeof(KeyedRow) + sizeof(detail::Move) + 16;

__global__ void list_stale(LabelJob job, IndexList::View stale) {
  for (Index row = first_item(); row < round_up(job.block.rows, blockDim.x); row += item_step()) {
    const bool is_stale = row < job.block.rows && !label_holds(job.margins[row], job.travel[job.labels[row]]);
    const int place = append_slot(stale.size, is_stale);
    if (is_stale) stale.numbers[place] = static_cast<int>(row);
  }
}

/// The arguments of the kernel that decides labels from the top two products, and lists the undecided rows.
struct DecideJob {
  SearchSide rows;
  SearchSide centres;
  const TopTwoProducts* top_two;
  int spans;
  double frame_scale;
  double drift_scale;
  FilterResult* results;  ///< They are indexed by position. An undecided one has its row's place in `open` for a label.
  IndexList::View open;
  NeighborLists lists;
};

/// Returns an upper bound on half the squared distance to the row's nearest centre.
__device__ float nearest_at_most(const TopTwoProducts& top_two, const RowBounds& row, const SearchSide& centres) {
  const bool is_tie = top_two.second == top_two.best;
  const int first = top_two.position - (is_tie ? top_two.position % FindTopTwo::width : 0);
  const int last = min(first + (is_tie ? FindTopTwo::width : 1), centres.order.count);
  float bound = 0;
  for (int position = first; position < last; ++position) {
    bound = fmaxf(bound, upper_bound(__int_as_float(top_two.best), row, centres.sketch.bounds[position]));
  }
  return bound;
}

__global__ void decide_labels(const __grid_constant__ DecideJob job) {
  const int count = job.rows.order.count;
  for (Index item = first_item(); item < round_up(count, blockDim.x); item += item_step()) {
    const int position = min(static_cast<int>(item), count - 1);
    TopTwoProducts top_two;
    for (Index span = 0; span < job.spans; ++span) top_two.update(job.top_two[span * count + position]);
    const float nearest = nearest_at_most(top_two, job.rows.sketch.bounds[position], job.centres);
    const float others = __int_as_float(top_two.second);
    const bool is_decided = others > nearest;
    const int place = append_slot(job.open.size, item < count && !is_decided);
    if (item >= count) continue;
    if (is_decided) {
      // A centre that was left out is as near as the one that it copies.
      const bool has_all = job.centres.order.list == nullptr;
      const float gap = has_all ? distance_at_least(2 * others, 0, 0) - distance_at_most(2 * nearest, 0, 0) : 0;
      job.results[position] = {job.centres.order.at(top_two.position),
                               __double2float_rd(fmaxf(gap, 0) * job.drift_scale / job.frame_scale)};
    } else {
      job.results[position] = {place, undecided};
      job.open.numbers[place] = job.rows.order.at(position);
      job.lists.entries[place] = no_entry();
      job.lists.ceilings[place] = 2 * double{nearest} / job.frame_scale / job.frame_scale;
    }
  }
}

/// Records the labels. Rows that change cluster go on the list if there is one, and are otherwise moved at once.
template <class T>
__global__ void record_labels(const __grid_constant__ LabelJob job, RowSelection order, const FilterResult* results,
                              const KeyedRow* refined, MoveList list) {
  extern __shared__ unsigned shared[];
  const gpu::BlockSums sums(job.sums, shared);
  const auto value = [&](int /*owner*/, int row, int column) {
    return __ldg(static_cast<const T*>(job.block.values) + row * job.block.columns + column);
  };
  for (Index position = first_item(); position < round_up(order.count, blockDim.x); position += item_step()) {
    detail::Move move{gpu::no_row, 0, 0};
    if (position < order.count) {
      const int row = order.at(static_cast<int>(position));
      FilterResult result = results[position];
      if (result.gap == undecided) result = {static_cast<Label>(refined[result.label].row), 0};
      move = detail::record(job, row, job.has_previous ? job.labels[row] : detail::no_label, result);
    }
    if (list.size != nullptr) {
      const int place = append_slot(list.size, move.row != gpu::no_row);
      if (move.row != gpu::no_row) list.moves[place] = move;
    } else if (job.sums.words != nullptr) {
      detail::apply_moves<T, false>(sums, job, move, value);
    }
  }
  sums.flush();
}

void record_all(Shard& shard, const LabelJob& job, const RowSelection& order, const FilterResult* results,
                const KeyedRow* refined) {
  LabelJob recording = job;
  Buffer room;
  MoveList list;
  if (suits_stripes(job) && shard.context().config().technique == Technique::automatic) {
    room = shard.budget().allocate(Index{sizeof(int)} + order.count * Index{sizeof(detail::Move)}, "labels");
    list = {room.data<int>(), reinterpret_cast<detail::Move*>(room.data<int>() + 1)};
    gpu::clear(list.size, sizeof(int));
    recording.sums = {};
  }
  visit_real(job.block.type, [&]<class T>(T) {
    const gpu::Grid grid = gpu::grid_for(order.count, recording.sums.shared_bytes());
    gpu::launch(record_labels<T>, grid, recording, order, results, refined, list);
  });
  if (room) move_in_stripes(job, list);
}

__global__ void measure_own(RowVectors rows, RowVectors centres, const Label* labels, double* out) {
  for (Index row = first_item() / quad; row < rows.count; row += item_step() / quad) {
    const double distance = quad_distance(rows, static_cast<int>(row), centres, labels[row]);
    if (lane_in_quad() == 0) out[row] = distance;
  }
}

/// Lists the centres without duplicates. A copy of an earlier centre never wins, but no filter could tell.
std::vector<int> distinct_centres(const Points& centres) {
  // The first value decides most comparisons, and spares them a cache miss.
  struct Entry {
    double first;
    int centre;
  };
  const auto comes_before = [&](const Entry& one, const Entry& other) {
    if (one.first != other.first) return one.first < other.first;
    return std::ranges::lexicographical_compare(centres[one.centre], centres[other.centre]);
  };
  std::vector<Entry> entries;
  for (int centre = 0; centre < centres.count(); ++centre) entries.push_back({centres[centre][0], centre});
  std::ranges::stable_sort(entries, comes_before);
  std::vector<int> numbers;
  for (std::size_t place = 0; place < entries.size(); ++place) {
    if (place == 0 || comes_before(entries[place - 1], entries[place])) numbers.push_back(entries[place].centre);
  }
  return numbers;
}

RowVectors vectors_of(const Block& block) {
  return RowVectors::of(block.values, block.type, block.rows, block.columns);
}

Tiling tiling_of(const SearchSide& rows, const SearchSide& centres) {
  const Index panels = divide_up(centres.order.count, reference_panel);
  const Index span = std::max(divide_up(steps_per_span, rows.sketch.steps), divide_up(panels, most_spans));
  return {rows.sketch, centres.sketch,           static_cast<int>(divide_up(rows.order.count, query_panel)),
          0,           static_cast<int>(panels), static_cast<int>(span)};
}

}  // namespace

WideLabeller::WideLabeller(Shard& shard, const Centres& centres, double scale, std::shared_ptr<RowSketches> sketches)
    : shard_(shard),
      sketch_(shard.budget(), Role::reference, centres.count(), static_cast<int>(shard.columns())),
      sketches_(std::move(sketches)) {
  const std::vector<double>& values = centres.points().values;
  const Index bytes = std::ssize(values) * Index{sizeof(double)};
  centres_ = shard.budget().allocate(bytes, "the centres");
  gpu::upload(shard.context().pool(), shard.place(), centres_.data(), values.data(), bytes);
  const RowVectors vectors = RowVectors::of(centres_.data(), Scalar::float64, centres.count(), shard.columns());
  side_ = {vectors, {vectors.count}, sketch_.view()};
  side_.vectors.fit_floats = centres.fit_floats();
  if (const std::vector<int> distinct = distinct_centres(centres); std::ssize(distinct) < centres.count()) {
    distinct_ = gpu::to_device(shard.budget(), distinct, "the centres");
    side_.order = {static_cast<int>(distinct.size()), distinct_.data<int>()};
  }
  if (!sketches_) sketches_ = std::make_shared<RowSketches>(RowSketches{SketchFrame(shard.budget(), vectors, scale)});
  build_sketch(sketches_->frame, Role::reference, side_);
}

void WideLabeller::replace_centres(Buffer centres, bool fit_floats) {
  centres_ = std::move(centres);
  distinct_ = {};
  side_.order = {side_.vectors.count};
  side_.vectors.values = centres_.data();
  side_.vectors.fit_floats = fit_floats;
  build_sketch(sketches_->frame, Role::reference, side_);
}

std::shared_ptr<RowSketches> WideLabeller::keep_sketches() const {
  const int columns = side_.vectors.columns;
  if (!sketches_->rows && shard_.rows() * Sketch::bytes_per_row(columns) < shard_.budget().available() / 4) {
    sketches_->rows.emplace(shard_.budget(), Role::query, shard_.rows(), columns);
  }
  return sketches_;
}

void WideLabeller::label(const LabelJob& job) const {
  const Index row_bytes = Sketch::bytes_per_row(side_.vectors.columns) + scratch_per_row + search_bytes_per_query;
  const Index length = rows_to_sketch(shard_.budget(), row_bytes);
  for (Index first = 0; first < job.block.rows; first += length) {
    label_piece(job.part(first, std::min(length, job.block.rows - first)));
  }
}

SearchSide WideLabeller::rows_to_search(const LabelJob& job, IndexList& stale, std::optional<Sketch>& scratch) const {
  const Block& block = job.block;
  const RowSelection all{static_cast<int>(block.rows)};
  SearchSide side{vectors_of(block), all, {}};
  const Index centres = round_up(side_.order.count, reference_panel);
  if (job.has_previous && block.rows * centres > listing_cost / block.columns) {
    gpu::launch(list_stale, gpu::grid_for(block.rows), job, stale.emptied());
    side.order = stale.order();
  }
  auto& [frame, kept, sketched] = *sketches_;
  const bool takes_all = side.order.count * (centres + sketching_cost) > block.rows * centres;
  const bool is_sketched = block.offset + block.rows <= sketched;
  if (kept && takes_all && block.offset % query_panel == 0 && (is_sketched || block.offset == sketched)) {
    side = {side.vectors, all, kept->view().from(block.offset)};
    if (is_sketched) return side;
    sketched += block.rows;
  } else {
    side.sketch = scratch.emplace(shard_.budget(), Role::query, side.order.count, side.vectors.columns).view();
  }
  build_sketch(frame, Role::query, side);
  return side;
}

void WideLabeller::label_piece(const LabelJob& job) const {
  Budget& budget = shard_.budget();
  const SketchFrame& frame = sketches_->frame;
  IndexList stale(budget, job.block.rows);
  std::optional<Sketch> scratch;
  const SearchSide rows = rows_to_search(job, stale, scratch);
  const Index count = rows.order.count;
  if (count == 0) return;

  const Tiling tiling = tiling_of(rows, side_);
  const Buffer top_two = budget.allocate(tiling.spans() * count * Index{sizeof(TopTwoProducts)}, "labels");
  multiply(tiling, FindTopTwo{top_two.data<TopTwoProducts>(), rows.order.count});

  const Buffer results = budget.allocate(count * Index{sizeof(FilterResult)}, "labels");
  const Buffer entries = budget.allocate(count * Index{sizeof(KeyedRow) + sizeof(double)}, "labels");
  const NeighborLists lists{entries.data<KeyedRow>(), reinterpret_cast<double*>(entries.data<KeyedRow>() + count), 1};
  IndexList open(budget, count);
  gpu::launch(decide_labels, gpu::grid_for(count),
              DecideJob{rows, side_, top_two.data<TopTwoProducts>(), tiling.spans(), frame.scale(),
                        frame.filter_scale(), results.data<FilterResult>(), open.emptied(), lists});

  SearchSide undecided_rows{rows.vectors, open.order(), {}};
  if (is_exhaustive_faster(undecided_rows, side_)) {
    find_exhaustively(undecided_rows, side_, lists.entries);
  } else {
    undecided_rows.sketch =
        scratch.emplace(budget, Role::query, undecided_rows.order.count, rows.vectors.columns).view();
    build_sketch(frame, Role::query, undecided_rows);
    run(shard_.context(), budget, {frame, undecided_rows, side_, 0, lists, side_.order.count});
  }

  record_all(shard_, job, rows.order, results.data<FilterResult>(), lists.entries);
}

void WideLabeller::distances_to_own(const Block& block, const Label* labels, double* out) const {
  gpu::launch(measure_own, gpu::grid_for(quad * block.rows), vectors_of(block), side_.vectors, labels, out);
}

}  // namespace orefold::kmeans
