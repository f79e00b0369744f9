#include "mining/neighbors/driver.hpp"

#include <numeric>

#include "core/files.hpp"
#include "core/gpu.hpp"
#include "core/message.hpp"
#include "kernels/query_scan.hpp"
#include "orefold/error.hpp"

namespace orefold::neighbors {
namespace {

/// Turns batches of lists into answers, on the device where they lie.
class Answerer {
 public:
  Answerer(Dataset& data, const Asking& asking) : context_(data.context()), asking_(asking), rows_(data.rows()) {}

  /// Votes take a number for each query and class, so many classes are counted for a few queries at a time.
  void answer(const Buffer& lists, Index first, Index count) {
    constexpr Index most_doubles = Index{1} << 23;
    const Question& question = asking_.question;
    const Index step = std::max<Index>(most_doubles / std::max<Index>(question.width, 1), 1);
    for (Index done = 0; done < count; done += step) {
      context_.poll();
      answer_block(lists.data<KeyedRow>() + done * question.list_length(), lists.place(), first + done,
                   std::min(step, count - done));
    }
  }

 private:
  void answer_block(const KeyedRow* lists, Place place, Index first, Index count) {
    const Question& question = asking_.question;
    std::optional<gpu::Selection> selection;
    if (place != host) selection.emplace(place);
    Budget& budget = context_.budget(place);
    const Buffer doubles = budget.allocate(count * question.doubles() * Index{sizeof(double)}, "a block of output");
    const Buffer integers = budget.allocate(count * question.integer_bytes(), "a block of output");
    const Answering answering{question_on(place),     lists,          asking_.first_row + first, count,
                              doubles.data<double>(), integers.data()};
    if (place == host) {
      const Index work = 20 * count * (question.k + question.doubles()) / answering.items();
      context_.for_ranges(answering.items(), work, [&](Index begin, Index end) {
        for (Index item = begin; item < end; ++item) answering.answer(item);
      });
    } else {
      answer_on_gpu(answering);
    }
    if (asking_.doubles != nullptr) asking_.doubles->write(first, count, doubles.data(), place);
    if (asking_.integers != nullptr) asking_.integers->write(first, count, integers.data(), place);
  }

  Question question_on(Place place) {
    Question question = asking_.question;
    if (place == host || question.answer == Answer::neighbors) return question;
    const bool has_targets = question.answer == Answer::means;
    if (!sent_) {
      const Index bytes = rows_ * (has_targets ? question.width * Index{sizeof(double)} : Index{sizeof(Label)});
      sent_ = context_.budget(place).allocate(bytes, "the targets");
      gpu::upload(context_.pool(), place, sent_.data(),
                  has_targets ? static_cast<const void*>(question.targets) : question.classes, bytes);
    }
    question.classes = sent_.data<Label>();
    question.targets = sent_.data<double>();
    return question;
  }

  Context& context_;
  const Asking& asking_;
  Index rows_;
  Buffer sent_;
};

/// Up to as many as a third of the memory holds, since each batch reads all the references.
Index batch_queries(Dataset& data, const Asking& asking) {
  constexpr Index most_queries = Index{1} << 16;
  const Question& question = asking.question;
  const Index paged_in = asking.is_mapped ? data.columns() * size_of(asking.queries.type) : 0;
  Context& context = data.context();
  const Place place = place_of(data);
  const Index copies = context.config().technique == Technique::replication && place == host ? context.threads() : 1;
  const Index bytes = paged_in + copies * TopLists::bytes_per_list(question.list_length()) +
                      QueryScan::bytes_per_query(data.columns()) + question.doubles() * Index{sizeof(double)};
  const Index room = data.is_spread() ? data.room() : context.budget(place).available();
  Index count = room / 3 / bytes;
  if (place == host && !data.is_spread()) {
    // Long lists cost more in fresh pages than another read of the references does.
    constexpr Index reused_bytes = Index{64} << 20;
    const Index repaying_a_read = data.rows() * data.columns() / (4 * question.list_length());
    count = std::min(count, std::max(reused_bytes / bytes, repaying_a_read));
  }
  return context.ranks().least(std::clamp<Index>(count, 1, most_queries));
}

/// `own` counts only on the rank that is the `asker`.
Queries shared_by(Ranks& ranks, int asker, const Matrix& own) {
  if (ranks.size() == 1) return {own};
  Archive archive;
  if (ranks.rank() == asker) archive.put("queries", Queries{own});
  return Archive::parse(ranks.broadcast(asker, archive.to_bytes())).get<Queries>("queries");
}

}  // namespace

Place place_of(const Dataset& data) {
  const auto* shard = dynamic_cast<const Shard*>(&data);
  return shard != nullptr ? shard->place() : host;
}

CopyPass copy_of(const Dataset& data, Metric metric) {
  return {data.type(), data.columns(), metric == Metric::cosine};
}

bool can_stay(const Dataset& data, const std::optional<Table>& rows) {
  const bool is_ready = rows && data.encoding().is_identity() && is_plain(rows->values);
  return data.context().ranks().least(is_ready ? 1 : 0) == 1;
}

void ask(Dataset& data, const References& references, const Asking& asking) {
  const Question& question = asking.question;
  const Index count = asking.queries.rows;
  if (question.k < 1 || question.k > max_neighbors || question.list_length() > data.rows()) {
    throw InputError(message("The number of neighbours must be from 1 to ",
                             std::min(data.rows() - question.list_length() + question.k, max_neighbors), ", not ",
                             question.k, ", as there are ", data.rows(), " rows to search."));
  }
  require_columns(data, asking.queries.columns);
  for (Sink* sink : {asking.doubles, asking.integers}) {
    if (sink != nullptr) sink->expect(count);
  }
  Ranks& ranks = data.context().ranks();
  const std::vector<Index> counts = ranks.all_gather(count);
  const Index batch = batch_queries(data, asking);
  const Index batches = divide_up(std::reduce(counts.begin(), counts.end()), batch);
  data.context().begin_stage("Searching", static_cast<int>(std::min<Index>(batches, INT32_MAX)));
  Answerer answerer(data, asking);
  // Doubles that are not negative have the order of their bits.
  const auto magnitude =
      bits_as<double>(ranks.most(bits_as<Index>(std::max(asking.magnitude, references.magnitude()))));
  for (int asker = 0; asker < ranks.size(); ++asker) {
    const bool is_own = asker == ranks.rank();
    for (Index first = 0; first < counts[asker]; first += batch) {
      const Queries own{slice(asking.queries, first, is_own ? std::min(batch, count - first) : 0)};
      const Buffer lists =
          references.find(data, {shared_by(ranks, asker, own.rows), question.list_length(), magnitude});
      if (!is_own) continue;
      answerer.answer(lists, first, own.rows.rows);
      if (!asking.is_mapped) continue;
      page_out(static_cast<const std::byte*>(asking.queries.data),
               static_cast<const std::byte*>(own.rows.data) + own.bytes());
    }
  }
}

}  // namespace orefold::neighbors
