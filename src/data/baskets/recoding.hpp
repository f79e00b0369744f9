#pragma once

// These functions assign codes to items, within one store and across the stores of several processes.

#include "core/archive.hpp"
#include "data/baskets/store.hpp"

namespace orefold {

/// Sets the codes of a vocabulary that has its names, given the count of each name.
void assign_codes(Vocabulary& vocabulary, std::span<const Index> counts);

/// Gives the store this vocabulary, with the store's own `pairs`. `names` has the name of each number in its baskets.
void recode(Context& context, BasketStore& store, Vocabulary vocabulary, std::span<const Item> names);

/// Recodes a store that already has a vocabulary, all of whose names are in `whole`.
void adopt(Context& context, BasketStore& store, Vocabulary whole);

/// Returns the vocabulary of all the parts' baskets, without its `pairs`. With `may_be_integers`, some parts may have
/// taken text for integers.
Vocabulary united(std::span<const Vocabulary> parts, bool may_be_integers);

/// Gives the stores of all the context's ranks the vocabulary of all their baskets.
void unite_with_ranks(Context& context, BasketStore& store, bool may_be_integers);

Bytes bytes_of_vocabulary(const Vocabulary& vocabulary);
Vocabulary parse_vocabulary(std::span<const std::byte> bytes);

}  // namespace orefold
