#include "testing/scattered_dataset.hpp"

#include <algorithm>
#include <array>
#include <random>

namespace orefold::testing {
namespace {

class ScatteredDataset final : public Dataset {
 public:
  ScatteredDataset(Context& context, Source& source, const Workload& workload, std::uint64_t seed)
      : Dataset(context, source.schema()), random_(seed) {
    source.check_columns(context);
    rows_ = source.count_rows(context);
    place_ = choose_place(context, source, workload);
    Index first = 0;
    for (const Index size : shard_sizes()) {
      const Place place = source.schema().place == host && one_in(3) ? host : place_;
      parts_.push_back({first, open_shard(context, source.slice(context, first, size), workload, place, first)});
      first += size;
    }
  }

  Index rows() const override { return rows_; }
  std::optional<Index> known_rows() const override { return rows_; }
  Place place() const override { return place_; }

  Reduction run(const Pass& pass, Sink* sink) override {
    const Bytes request = pass.to_bytes();
    Reduction total = pass.reduction(columns());
    std::ranges::shuffle(parts_, random_);
    for (const Part& part : parts_) {
      if (one_in(4)) part.shard->drop_caches();
      if (pass.row_state() && one_in(4)) part.shard->spill_row_state();
      if (pass.row_state() && one_in(8)) part.shard->forget_row_state();
      const Bytes reply = part.shard->run(Pass::parse(request), sink).to_bytes();
      Reduction received = pass.reduction(columns());
      received.load(context(), reply);
      total.merge(context(), received);
    }
    return total;
  }

  GatheredRows gather(std::span<const Index> rows) override {
    GatheredRows all = zeroed_rows(0);
    for (const Index row : rows) {
      const auto holds_row = [&](const Part& part) {
        return row >= part.first && row < part.first + part.shard->rows();
      };
      all.append(std::ranges::find_if(parts_, holds_row)->shard->gather(std::array{row}));
    }
    return all;
  }

 protected:
  void encoding_changed() override {
    Archive archive;
    archive.put("encoding", encoding());
    const Bytes bytes = archive.to_bytes();
    for (const Part& part : parts_) part.shard->encode(Archive::parse(bytes).get<Encoding>("encoding"));
  }

 private:
  struct Part {
    Index first;
    std::unique_ptr<Shard> shard;
  };

  bool one_in(unsigned chances) { return random_() % chances == 0; }

  std::vector<Index> shard_sizes() {
    std::vector<Index> sizes;
    Index left = rows_;
    const auto any_share = [&] { return static_cast<Index>(random_() % (rows_ / 2 + 1)); };
    for (const Index wanted : {Index{0}, Index{1}, Index{30}, any_share(), any_share(), rows_}) {
      sizes.push_back(std::min(wanted, left));
      left -= sizes.back();
    }
    std::ranges::shuffle(sizes, random_);
    return sizes;
  }

  Index rows_ = 0;
  Place place_ = host;
  std::mt19937_64 random_;
  std::vector<Part> parts_;
};

}  // namespace

std::unique_ptr<Dataset> scatter(Context& context, Source& source, const Workload& workload, std::uint64_t seed) {
  return std::make_unique<ScatteredDataset>(context, source, workload, seed);
}

}  // namespace orefold::testing
