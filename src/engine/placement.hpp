#pragma once

#include "data/source.hpp"

namespace orefold {

/// An estimate of the work to be done on the rows. It decides the device and what is worth keeping, never a result.
struct Workload {
  Index passes = 1;
  Index work_per_value = 1;  ///< A pass does this many multiply-adds for a value, or for a sparse or ragged row.
};

inline constexpr std::size_t max_devices = 64;

/// Returns the configured places: one, the GPUs of a list with commas, or none for "auto". Plain "cuda" is the GPU that
/// holds the data, or else the context's own.
std::vector<Place> named_places(Context& context, Place data);

/// Rows on a GPU are used where they are. Throws an InputError if the context's configuration names another place.
void require_same_place(Context& context, Place data);

/// Returns the devices that the context's configuration names, or for "auto" the one that suits the work on all the
/// sources.
std::vector<Place> choose_places(Context& context, std::span<Source* const> sources, const Workload& workload);

/// Returns the first device that `choose_places` would.
Place choose_place(Context& context, Source& source, const Workload& workload);

}  // namespace orefold
