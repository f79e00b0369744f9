#include "core/together.hpp"

#include <exception>

#include "core/message.hpp"
#include "core/ranks.hpp"
#include "orefold/error.hpp"

namespace orefold {
namespace {

/// A numbered list of the error classes that keep their type between ranks. One that derives from another comes before
/// it.
template <class... Kinds>
struct ErrorKinds {
  static Index number_of(const std::exception& error) {
    Index number = 0;
    ((dynamic_cast<const Kinds*>(&error) == nullptr && ++number > 0) && ...);
    return number;
  }

  [[noreturn]] static void raise(Index number, const std::string& text) {
    ((number-- == 0 ? throw Kinds(text) : void()), ...);
    throw Error(text);
  }
};

using TransferableErrors = ErrorKinds<InputError, LimitError, DeviceError, StorageError, FormatError>;

Bytes report_of(const std::exception& error) {
  Archive report;
  report.put("kind", TransferableErrors::number_of(error));
  report.put("text", std::string(error.what()));
  return report.to_bytes();
}

}  // namespace

void run_together(const Config& config, const std::function<void()>& call) {
  if (!config.ranks || config.ranks->size() == 1) return call();
  detail::Ranks& ranks = *config.ranks;
  std::exception_ptr thrown;
  std::optional<Bytes> report;
  bool is_callers = true;
  ranks.enter();
  try {
    call();
  } catch (const std::exception& error) {
    thrown = std::current_exception();
    report = report_of(error);
    is_callers = dynamic_cast<const Error*>(&error) == nullptr;
  } catch (...) {
    thrown = std::current_exception();
    report = report_of(Error("The caller's code threw an exception."));
  }
  const std::optional<detail::Ranks::Failure> failure = ranks.leave(report);
  if (thrown && (!failure || failure->is_everywhere || (is_callers && failure->rank == ranks.rank()))) {
    std::rethrow_exception(thrown);
  }
  if (!failure) return;
  const Archive first = Archive::parse(failure->report);
  TransferableErrors::raise(first.get<Index>("kind"),
                            message("Rank ", failure->rank, ": ", first.get<std::string>("text")));
}

}  // namespace orefold
