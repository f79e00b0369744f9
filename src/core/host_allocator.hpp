#pragma once

// Allocates the memory of buffers on the host. Large blocks are mapped from the system, because the C library keeps
// freed ones in an arena for each thread, where no budget can count them or give them back.

#include <cstddef>

#include "core/shared.hpp"
#include "orefold/matrix.hpp"

namespace orefold::host_allocator {

/// Suits the allocator to the memory limit of a call that is starting. Freed blocks are cached for reuse, in a small
/// share of that limit.
void set_limit(Index limit);

/// Returns a block that starts on a cache line, or null if the system has no memory.
void* allocate(Index bytes);

void release(void* block) noexcept;

/// Gives the cached blocks back to the system.
void empty_cache() noexcept;

/// Asks for huge pages, because first touches of small pages cost more than a whole pass over them.
void ask_for_huge_pages(void* memory, std::size_t bytes);

}  // namespace orefold::host_allocator
