#pragma once

// Copies memory between the host and a GPU, for code that runs on either.

#include "core/context.hpp"

namespace orefold {

/// Copies to, from or within a device, which may be the host. Returns when the bytes have arrived.
void copy_on(Place place, void* to, const void* from, Index bytes);

/// Returns a copy of some memory in another place. One of the two is the host. It uses the context's threads.
Buffer copy_to(Context& context, Place place, const void* data, Place from, Index bytes, std::string_view purpose);

}  // namespace orefold
