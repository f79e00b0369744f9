#include "cube/cancellation.hpp"

#include <algorithm>
#include <future>

namespace orefold::cube {

sql::WorkCounter polling_counter(Context& context) {
  constexpr Index steps_between_polls = Index{1} << 18;
  return {steps_between_polls, [&context] { context.poll_within_task(); }};
}

void for_cancellable_ranges(Context& context, Index count, Index length,
                            const std::function<void(Index, Index, sql::WorkCounter&)>& body) {
  const Index ranges = divide_up(count, length);
  const auto run_range = [&](Index range, int /*worker*/) {
    sql::WorkCounter work = polling_counter(context);
    body(range * length, std::min(count, (range + 1) * length), work);
  };
  if (context.workers_for(ranges) == 1) return context.run(ranges, run_range);

  // Only the calling thread can poll. It takes no range, as it would stop polling once it had finished its last.
  std::atomic<Index> unfinished = ranges;
  std::promise<void> all_done;
  const auto run_and_count = [&](Index range, int worker) {
    run_range(range, worker);
    if (--unfinished == 0) all_done.set_value();
  };
  const auto poll_until_done = [&] {
    const std::future<void> done = all_done.get_future();
    while (done.wait_for(std::chrono::milliseconds(10)) != std::future_status::ready) context.poll_within_task();
  };
  context.pool().run_beside(ranges, context.threads(), run_and_count, poll_until_done, [] {});
}

}  // namespace orefold::cube
