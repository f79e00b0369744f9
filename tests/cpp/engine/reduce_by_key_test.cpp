#include "engine/keyed/reduce_by_key.hpp"

#include <map>
#include <thread>

#include "support.hpp"

namespace orefold::testing {
namespace {

using namespace keyed;
using Integers = std::vector<Integer>;
using IntegerColumns = std::vector<Integers>;

constexpr Index items = 60'000;

/// Draws key fields of these widths, most of whose values are rare, and then a value.
IntegerColumns draw_table(std::span<const int> widths) {
  std::mt19937_64 random(widths.size());
  IntegerColumns table(widths.size() + 1, Integers(items));
  for (Index item = 0; item < items; ++item) {
    const bool is_common = random() % 3 == 0;
    for (std::size_t field = 0; field < widths.size(); ++field) {
      table[field][item] = static_cast<Integer>(random() & low_bits(is_common ? 1 : widths[field]));
    }
    table.back()[item] = static_cast<Integer>(random() % 2001) - 1000;
  }
  return table;
}

/// Returns for each key the sum, least and greatest of its values that are not negative.
IntegerColumns reduce_with_a_map(const IntegerColumns& table) {
  std::map<Integers, Integers> groups;
  for (Index item = 0; item < items; ++item) {
    const Integer value = table.back()[item];
    if (value < 0) continue;
    Integers key;
    for (const Integers& field : std::span(table).first(table.size() - 1)) key.push_back(field[item]);
    Integers& lanes = groups.try_emplace(key, Integers{0, value, value}).first->second;
    lanes = {lanes[0] + value, std::min(lanes[1], value), std::max(lanes[2], value)};
  }
  IntegerColumns result(table.size() + 2);
  for (const auto& [key, lanes] : groups) {
    auto column = result.begin();
    for (const Integer value : key) column++->push_back(value);
    for (const Integer value : lanes) column++->push_back(value);
  }
  return result;
}

Pieces pieces_of(Workspace& workspace, const IntegerColumns& table) {
  constexpr Index piece_size = 1500;
  Pieces pieces;
  for (Index first = 0; first < items; first += piece_size) {
    std::vector<Values> columns;
    for (const Integers& column : table) columns.push_back({Column::of(&column[first])});
    pieces.push_back(workspace.make_piece(serial_vectors(), columns, piece_size));
  }
  return pieces;
}

IntegerColumns table_of(Workspace& workspace, const Pieces& pieces) {
  IntegerColumns table(pieces.front().columns.size());
  for (const Piece& piece : pieces) {
    const OpenPiece opened = workspace.open(piece, host);
    for (std::size_t column = 0; column < table.size(); ++column) {
      for (Index item = 0; item < piece.size; ++item) table[column].push_back(opened.columns[column][item]);
    }
  }
  return table;
}

class ReduceByKey : public OnDevice {
 protected:
  static Place place() { return GetParam() == "cuda" ? 0 : host; }

  /// Compares `reduce_by_key` with `reduce_with_a_map`. Returns whether any of the result is in a file.
  static bool expect_as_a_map(const std::vector<int>& widths, const Config& settings, int devices = 1) {
    const IntegerColumns table = draw_table(widths);
    Context context(settings);
    Workspace workspace(context);
    const Pieces pieces = pieces_of(workspace, table);
    workspace.move_to(std::vector(devices, place()));

    const auto value = static_cast<int>(widths.size());
    Integers passes(2001, 1);
    std::fill_n(passes.begin(), 1000, 0);
    const Values test{.map = Map::table, .table = passes.data(), .table_size = 2001, .origin = -1000};
    ReduceInput input{pieces, {{.lookup = {{value, absent, test}}}}, {}, {value}};
    Grouping grouping{{}, {{Combine::add, {0}}, {Combine::min, {0}}, {Combine::max, {0}}}};
    for (int field = 0; field < value; ++field) {
      grouping.key.push_back({widths[field]});
      input.key.push_back({{field}});
    }
    const Pieces result = reduce_by_key(workspace, grouping, {&input, 1});
    EXPECT_TRUE(table_of(workspace, result) == reduce_with_a_map(table)) << widths.size() << " fields";
    return std::ranges::any_of(result, [](const Piece& piece) { return piece.blob->is_in_a_file(); });
  }
};

OREFOLD_ON_EACH_DEVICE(ReduceByKey);

TEST_P(ReduceByKey, TakesFewKeysUnderEveryTechnique) {
  for (const Technique technique : all_techniques) expect_as_a_map({4, 5}, config(3, technique));
  expect_as_a_map({}, config());
}

TEST_P(ReduceByKey, SortsManyKeysOfAnyWidth) {
  for (const auto& widths : {std::vector{17}, {30, 30}, {33, 32}, {60, 60, 60, 60, 16}}) {
    EXPECT_FALSE(expect_as_a_map(widths, config()));
  }
}

TEST_P(ReduceByKey, SpillsAndMergesWithinALimit) {
  Config settings = config();
  settings.memory_limit = 500'000;
  EXPECT_TRUE(expect_as_a_map({30, 30}, settings));
  EXPECT_TRUE(expect_as_a_map({60, 60, 9}, settings));
}

TEST_P(ReduceByKey, SplitsOverDevices) {
  expect_as_a_map({4, 5}, config(), 2);
  expect_as_a_map({33, 32}, config(), 3);
  expect_as_a_map({17}, config(), 41);  // There is one more device than there are pieces.
}

TEST_P(ReduceByKey, SplitsOverDevicesWithinALimit) {
  Config settings = config();
  settings.memory_limit = 800'000;
  EXPECT_TRUE(expect_as_a_map({30, 30}, settings, 2));
}

TEST_P(ReduceByKey, StopsEveryDeviceWhenOneFailsOrTheCallerCancels) {
  bool cancels = false;
  Config settings = config();
  settings.on_progress = [&](const Progress& /*progress*/) {
    if (cancels) throw InputError("cancelled");
  };
  Context context(settings);
  Workspace workspace(context);
  workspace.move_to(std::vector(3, place()));
  const auto work_forever = [&] {
    workspace.on_each_device([&](Workspace& own, DeviceShare share) {
      if (share.member == 2 && !cancels) throw InputError("failed");
      for (;; std::this_thread::yield()) own.context().poll();
    });
  };
  EXPECT_TRUE(throws<InputError>(work_forever, "failed"));
  cancels = true;
  EXPECT_TRUE(throws<InputError>(work_forever, "cancelled"));
}

}  // namespace
}  // namespace orefold::testing
