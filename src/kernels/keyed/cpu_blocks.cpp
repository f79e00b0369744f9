#include "kernels/keyed/cpu_blocks.hpp"

#include <cmath>
#include <cstring>

#include "kernels/vectorised.hpp"

namespace orefold::keyed {
namespace {

using Action = Instruction::Action;

/// An unaligned load of a word holds at least this many bits, from any bit of its first byte on.
constexpr int loaded_bits = 57;

template <class Loop>
void vectorised(Loop loop) {
  static const InstructionSet usable = usable_instruction_set();
  orefold::vectorised(usable, loop);
}

template <class Get>
void generate(Index count, Integer* out, Get get) {
  vectorised([=] {
    for (Index item = 0; item < count; ++item) out[item] = static_cast<Integer>(get(item));
  });
}

/// Calls `use(T{})` if an unsigned type has this many bits, and returns whether one has.
template <class Use>
bool with_unsigned_type(int bits, const Use& use) {
  switch (bits) {
    case 8: use(std::uint8_t{}); return true;
    case 16: use(std::uint16_t{}); return true;
    case 32: use(std::uint32_t{}); return true;
    case 64: use(std::uint64_t{}); return true;
    default: return false;
  }
}

/// Unpacks neighbouring fields four at a time, from loads that hold `per_load` each. Returns how many it did.
template <int per_load>
Index unpack_fours(const Column& column, Index count, Integer* out) {
  using Four = Word __attribute__((vector_size(32)));
  vectorised([=] {
    const Word bits = column.bits;
    const Four shifts = Four{0, 1, 2 % per_load, 3 % per_load} * bits;
    const Word mask = low_bits(column.bits);
    const auto load = [=](Word at) {
      return value_at<Word>(static_cast<const char*>(column.data) + at / 8, 0) >> at % 8;
    };
    for (Word item = 0, at = column.offset; item + 4 <= static_cast<Word>(count); item += 4, at += 4 * bits) {
      const Word low = load(at);
      const Word high = per_load == 4 ? low : load(at + 2 * bits);
      const Four fields =
          ((Four{low, low, high, high} >> shifts & mask) << column.shift) + static_cast<Word>(column.base);
      std::memcpy(out + item, &fields, sizeof fields);
    }
  });
  return count / 4 * 4;
}

void unpack(const Column& column, Index count, Integer* out) {
  const auto* bytes = static_cast<const std::byte*>(column.data);
  const Word base = column.base;
  const Word mask = low_bits(column.bits);
  const Word offset = column.offset;
  const Word stride = column.stride;
  const int shift = column.shift;
  const auto from_array = [&]<class T>(T) {
    const std::byte* first = bytes + offset / 8;
    generate(count, out, [=](Index item) { return base + (Word{value_at<T>(first, item)} << shift); });
  };
  if (stride == column.bits && offset % 8 == 0 && with_unsigned_type(column.bits, from_array)) return;
  if (stride == 64 && offset % 64 + column.bits <= 64) {
    const Word* words = static_cast<const Word*>(column.data) + offset / 64;
    return generate(count, out, [=](Index item) { return base + ((words[item] >> offset % 64 & mask) << shift); });
  }
  if (column.bits > loaded_bits) return generate(count, out, [column](Index item) { return column[item]; });
  Index done = 0;
  if (stride == column.bits && 2 * column.bits <= loaded_bits) {
    done = (4 * column.bits <= loaded_bits ? unpack_fours<4> : unpack_fours<2>)(column, count, out);
  }
  for (Word at = offset + done * stride; done < count; ++done, at += stride) {
    out[done] = static_cast<Integer>(base + ((value_at<Word>(bytes + at / 8, 0) >> at % 8 & mask) << shift));
  }
}

/// Lists the items of a block that have passed a program's filter so far.
struct SelectionVector {
  Index first;
  Index count;
  const std::uint16_t* chosen = nullptr;  // It is null if all are selected.
};

/// Prefetches a block. The processor's own prefetching starts late in each page, and a block is no longer than one.
template <class T>
void fetch_ahead(const T* next_block) {
  const auto start = reinterpret_cast<std::uintptr_t>(next_block);
  for (std::size_t byte = 0; byte < block_items * sizeof(T); byte += 64) {
    __builtin_prefetch(reinterpret_cast<const void*>(start + byte), 0, 2);  // NOLINT(performance-no-int-to-ptr)
  }
}

void load_column(const Column& whole, const SelectionVector& items, Integer* out) {
  const Column column = whole.from(items.first);
  if (column.is_constant()) return generate(items.count, out, [base = column.base](Index) { return base; });
  if (items.chosen != nullptr && 4 * items.count > items.chosen[items.count - 1]) {
    // With so many chosen, it is faster to load all and pick from them.
    IntegerBlock all;
    load_column(column, {0, items.chosen[items.count - 1] + 1}, all.data());
    for (Index item = 0; item < items.count; ++item) out[item] = all[items.chosen[item]];
  } else if (items.chosen != nullptr) {
    for (Index item = 0; item < items.count; ++item) out[item] = column[items.chosen[item]];
  } else if (column.form == Column::Form::packed) {
    unpack(column, items.count, out);
  } else if (column.form == Column::Form::counting) {
    generate(items.count, out, [offset = column.offset](Index item) { return offset + item; });
  } else {
    visit_scalar(column.type, [&]<class T>(T) {
      const auto read = [data = column.data, first = column.offset](Index at) {
        return ordinal_of(value_at<T>(data, first + at));
      };
      if (column.stride == 1) {
        generate(items.count, out, read);
        return fetch_ahead(static_cast<const T*>(column.data) + column.offset + items.count);
      }
      for (Index item = 0; item < items.count; ++item) out[item] = read(item * column.stride);
    });
  }
}

/// Runs a binary search for each value, a level at a time for the whole block, so that many cache misses overlap.
void search_block(const Values& values, Index count, Integer* inout) {
  IntegerBlock wanted;
  std::copy_n(inout, count, wanted.begin());
  std::fill_n(inout, count, 0);
  for (Index left = values.table_size; left > 1; left -= left / 2) {
    const Integer* middles = values.table + left / 2;
    for (Index item = 0; item < count; ++item)
      inout[item] += -Integer{middles[inout[item]] <= wanted[item]} & (left / 2);
  }
}

/// Below this position, the scale 2^(-32 position) is too large for a double.
constexpr int lowest_scaled_position = -1023 / digit_bits;

/// Computes `BinaryNumber::digit` of a real with operations that vectorise. `scale` is 2^(-32 position). Every step is
/// exact, or underflows where the digit is zero anyway.
Integer vectorised_digit(double value, double scale) {
  constexpr double integer_in_low_bits = 0x1.8p52;
  const double scaled = value * scale;
  const double units = std::abs(scaled) < 0x1p84 ? std::trunc(scaled) : 0;  // From there on, no bit is that low.
  const double digit = units - std::trunc(units * 0x1p-32) * 0x1p32;
  return bits_as<Integer>(digit + integer_in_low_bits) - bits_as<Integer>(integer_in_low_bits);
}

/// Computes `Map::lowest_bit` of a real's ordinal with operations that vectorise.
Integer vectorised_lowest_bit(Integer ordinal) {
  const Word bits = magnitude_of(ordinal);
  const auto field = static_cast<Integer>(bits >> 52);
  const Word significand = bits | Word{1} << 52;
  const double bit = bits_as<double>(bits_as<Word>(0x1p52) + (significand & -significand)) - 0x1p52;
  const Integer exponent = (field > 0 ? field : 1) - 1075 + static_cast<Integer>(bits_as<Word>(bit) >> 52) - 1023;
  return bits == 0 || field == 0x7FF ? no_bit : exponent;
}

void map_block(const Values& values, Index count, Integer* inout) {
  if (values.map == Map::none) return;
  if (values.map == Map::search) return search_block(values, count, inout);
  if (values.map == Map::offset) {
    return generate(count, inout, [inout, origin = values.origin](Index item) { return inout[item] - origin; });
  }
  const auto apply = [&, own = values](Map map) {
    for (Index item = 0; item < count; ++item) inout[item] = own.mapped(map, inout[item]);
  };
  if (values.map == Map::table) return apply(Map::table);
  if (values.map == Map::digit && values.number == NumberKind::real && values.position >= lowest_scaled_position) {
    return generate(count, inout, [inout, scale = std::ldexp(1.0, -digit_bits * values.position)](Index item) {
      return vectorised_digit(real_of(inout[item]), scale);
    });
  }
  if (values.map == Map::lowest_bit && values.number == NumberKind::real) {
    return generate(count, inout, [inout](Index item) { return vectorised_lowest_bit(inout[item]); });
  }
  if (values.map == Map::finite) {
    return generate(count, inout, [inout](Index item) { return Values{}.mapped(Map::finite, inout[item]); });
  }
  if (values.map == Map::high_bits && values.table == nullptr) {
    return generate(count, inout, [inout, origin = values.origin, shift = values.position](Index item) {
      return (inout[item] - origin) >> shift;
    });
  }
  if (values.map == Map::digit) return apply(Map::digit);
  if (values.map == Map::bucket) return apply(Map::bucket);
  apply(values.map);
}

void load_selected(const Values& values, const SelectionVector& items, const Integer* added, Integer* out) {
  if (values.guard.is_constant() && values.is_guarded_out(values.guard.base)) {
    return load_column(Column::constant(values.otherwise), items, out);
  }
  load_column(values.column, items, out);
  if (added != nullptr) generate(items.count, out, [=](Index item) { return out[item] + added[item]; });
  IntegerBlock guards;
  if (values.map == Map::digit_of_product) {
    load_column(values.guard, items, guards.data());
    for (Index item = 0; item < items.count; ++item)
      out[item] = values.mapped(Map::digit_of_product, out[item], guards[item]);
    return;
  }
  map_block(values, items.count, out);
  if (values.guard.is_constant()) return;
  load_column(values.guard, items, guards.data());
  generate(items.count, out, [out, guard = guards.data(), otherwise = values.otherwise](Index item) {
    return guard[item] != 0 ? out[item] : otherwise;
  });
}

void put_field(const Integer* values, Index count, Word base, int position, int bits, Records out) {
  const int shift = position % 64;
  Word* words = out.words + position / 64;
  if (out.width == 1) {
    return vectorised([=] {
      for (Index item = 0; item < count; ++item) words[item] |= (values[item] - base) << shift;
    });
  }
  for (Index item = 0; item < count; ++item, words += out.width) {
    words[0] |= (values[item] - base) << shift;
    if (shift + bits > 64) words[1] |= (values[item] - base) >> (64 - shift);
  }
}

/// Combines `read(item, identity)` for all the items.
template <class Read>
Integer reduce_items(Index count, Combine combine, Read read) {
  Integer result = 0;
  const auto reduce = [&]<Combine how>() {
    vectorised([=, &result] {
      Integer total = identity_of(how);
      for (Index item = 0; item < count; ++item) {
        const Integer value = read(item, identity_of(how));
        if constexpr (how == Combine::add) total = combined(how, total, value);
        if constexpr (how == Combine::min) total = value < total ? value : total;
        if constexpr (how == Combine::max) total = value > total ? value : total;
      }
      result = total;
    });
  };
  if (combine == Combine::add) reduce.template operator()<Combine::add>();
  if (combine == Combine::min) reduce.template operator()<Combine::min>();
  if (combine == Combine::max) reduce.template operator()<Combine::max>();
  return result;
}

/// Runs a program on a block, one instruction at a time.
class BlockInterpreter {
 public:
  explicit BlockInterpreter(const ScanTask& scan) : items_{scan.first, scan.count} {}

  Index count() const { return items_.count; }

  void run(const Instruction& step, Records out) {
    const Index count = items_.count;
    Integer* const flags = flags_.data();
    const Integer* const values = values_.data();
    if (step.action == Action::keep) return keep_flagged();
    if (step.action == Action::logical_and || step.action == Action::logical_or) {
      const Word rest = step.action == Action::logical_and ? ~Word{1} : 0;
      return generate(count, flags, [=](Index item) {
        const Word stack = flags[item];
        return rest != 0 ? (stack >> 1) & (stack | rest) : (stack >> 1) | (stack & 1);
      });
    }
    const bool is_index = step.action == Action::index;
    load_selected(step.values, items_, has_index_ && !is_index ? index_.data() : nullptr, values_.data());
    if (!std::exchange(has_index_, is_index) && is_index) std::fill_n(index_.begin(), count, 0);
    if (is_index) {
      Integer* const index = index_.data();
      generate(count, index, [=, radix = step.operand](Index item) { return (index[item] + values[item]) * radix; });
    } else if (step.action == Action::test) {
      if (!std::exchange(has_flags_, true)) std::fill_n(flags, count, 0);
      generate(count, flags, [=](Index item) { return static_cast<Word>(flags[item]) << 1 | (values[item] != 0); });
    } else if (step.bits > 0) {
      put_field(values, count, step.operand, position_, step.bits, out);
      position_ += step.bits;
    }
  }

  /// Loads the values of the selected items.
  void load(const Values& values, Integer* out) const { load_selected(values, items_, nullptr, out); }

 private:
  void keep_flagged() {
    Index kept = 0;
    for (Index item = 0; item < items_.count; ++item) {
      chosen_[kept] = static_cast<std::uint16_t>(item);
      kept += flags_[item] & 1;
    }
    if (kept < items_.count) items_ = {items_.first, kept, chosen_.data()};
  }

  SelectionVector items_;
  int position_ = 0;
  bool has_index_ = false;
  bool has_flags_ = false;
  IntegerBlock values_;
  IntegerBlock index_;
  IntegerBlock flags_;  // Each item has a stack of flags, one in each bit.
  std::array<std::uint16_t, block_items> chosen_;
};

}  // namespace

void load_block(const Values& values, Index first, Index count, Integer* out) {
  load_selected(values, {first, count}, nullptr, out);
}

IntegerRange range_of_block(const Integer* values, Index count, Integer reference) {
  IntegerRange result;
  vectorised([=, &result] {
    IntegerRange range;
    for (Index item = 0; item < count; ++item) {
      range.least = values[item] < range.least ? values[item] : range.least;
      range.most = values[item] > range.most ? values[item] : range.most;
      range.varying |= values[item] ^ reference;
    }
    result = range;
  });
  return result;
}

Integer reduce_block(const Integer* keys, const Integer* values, Index count, Integer key, Combine combine) {
  return reduce_items(count, combine, [=](Index item, Integer identity) {
    const Integer is_other = -Integer{keys[item] != key};
    return (values[item] & ~is_other) | (identity & is_other);
  });
}

Integer reduce_run(const Integer* values, Index count, Combine combine) {
  return reduce_items(count, combine, [=](Index item, Integer /*identity*/) { return values[item]; });
}

bool KeyBuckets::fill(const Integer* keys, Index count) {
  keys_.fill(-1);
  size_ = 0;
  for (Index item = 0; item < count; ++item) {
    const Integer key = keys[item];
    int bucket = bucket_of_hash_[hash_of(key)];
    if (keys_[bucket] != key) [[unlikely]] {
      if (size_ == most_buckets) return false;
      bucket = size_++;  // Two keys with one hash take further buckets, which does no harm.
      bucket_of_hash_[hash_of(key)] = static_cast<std::uint8_t>(bucket);
      keys_[bucket] = key;
      ends_[bucket] = items_[bucket].data();
    }
    *ends_[bucket]++ = static_cast<std::uint16_t>(item);
  }
  return true;
}

void KeyBuckets::arrange(Integer* values) const {
  IntegerBlock arranged;
  Integer* next = arranged.data();
  for (int bucket = 0; bucket < size_; ++bucket) {
#pragma GCC unroll 4
    for (const std::uint16_t item : std::span(items_[bucket].data(), count(bucket))) *next++ = values[item];
  }
  std::copy(arranged.data(), next, values);
}

void mark_block(const Integer* values, Index count, Integer origin, std::uint8_t* flags) {
  // Only the first thread to see a value writes, so that threads can share its cache line.
#pragma GCC unroll 8
  for (Index item = 0; item < count; ++item) {
    std::uint8_t* flag = flags + (values[item] - origin);
    if (__builtin_expect(__atomic_load_n(flag, __ATOMIC_RELAXED) == 0, 0)) __atomic_store_n(flag, 1, __ATOMIC_RELAXED);
  }
}

void compress_block(Integer* values, Index count, const Column& layout, Word* out) {
  const int bits = layout.bits;
  const auto field = [values, base = static_cast<Word>(layout.base), shift = layout.shift](Index item) {
    return (values[item] - base) >> shift;
  };
  out[(count * bits - 1) / 64] = 0;
  const auto to_array = [&]<class T>(T) {
    vectorised([=] {
      for (Index item = 0; item < count; ++item) {
        const auto narrow = static_cast<T>(field(item));
        std::memcpy(reinterpret_cast<std::byte*>(out) + item * sizeof narrow, &narrow, sizeof narrow);
      }
    });
  };
  if (with_unsigned_type(bits, to_array)) return;
  generate(count, values, field);
  // Joining neighbours in vectors leaves fewer fields for the loop below, which takes them one by one.
  int width = bits;
  for (; width <= 32 && count % 2 == 0; width *= 2, count /= 2) {
    IntegerBlock pairs;
    generate(count / 2, pairs.data(),
             [=](Index pair) { return values[2 * pair] | static_cast<Word>(values[2 * pair + 1]) << width; });
    std::copy_n(pairs.begin(), count / 2, values);
  }
  Word pending = 0;
  int filled = 0;
  for (Index item = 0; item < count; ++item) {
    const Word next = values[item];
    pending |= next << filled;
    filled += width;
    if (filled < 64) continue;
    *out++ = pending;
    filled -= 64;
    pending = filled > 0 ? next >> (width - filled) : 0;
  }
  if (filled > 0) *out = pending;
}

Index evaluate_block(const ScanTask& scan, int key_bits, Integer* out) {
  BlockInterpreter interpreter(scan);
  const Records keys{reinterpret_cast<Word*>(out), 1};
  std::fill_n(keys.words, scan.count, 0);
  auto step = scan.program.begin();
  const auto filter_end = step + filter_length(scan.program);
  for (int bits = 0; step < filter_end || bits < key_bits; bits += step++->bits) {
    interpreter.run(*step, keys);
    if (interpreter.count() == 0) return 0;
  }
  for (; step != scan.program.end(); ++step) interpreter.load(step->values, out += block_items);
  return interpreter.count();
}

void stage_block(const ScanTask& scan, Records out, std::atomic<Index>& cursor) {
  BlockInterpreter interpreter(scan);
  const int filter = filter_length(scan.program);
  for (const Instruction& step : scan.program.first(filter)) interpreter.run(step, out);
  if (interpreter.count() == 0) return;
  const Records own = out.from(cursor.fetch_add(interpreter.count(), std::memory_order_relaxed));
  std::fill_n(own.words, interpreter.count() * own.width, 0);
  for (const Instruction& step : scan.program.subspan(filter)) interpreter.run(step, own);
}

}  // namespace orefold::keyed
