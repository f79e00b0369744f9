#pragma once

#include <any>
#include <string>

#include "core/archive.hpp"
#include "core/context.hpp"
#include "reduce/planner.hpp"

namespace orefold {

/// Memory that one pass leaves for the next to use again. Whoever holds it may drop it at any time.
using ReusableMemory = std::any;

/// One group of a reduction. CPU workers update it between `open` and `close`; a GPU's step sets its totals directly.
class AnyGroup {
 public:
  virtual ~AnyGroup() = default;

  /// Describes the group to the planner. `usual` is the technique of a group that names none.
  virtual GroupSpec spec(Technique usual) const = 0;

  virtual void open(Context& context, const Plan& plan, int workers, ReusableMemory& reusable) = 0;
  virtual void close(Context& context, ReusableMemory& reusable) = 0;

  /// Empties a group of the same pass into this one.
  virtual void merge(Context& context, AnyGroup& other) = 0;

  virtual void save(Archive& archive, const std::string& name) const = 0;
  /// Fills a new group from an archive.
  virtual void load(Context& context, const Archive& archive, const std::string& name) = 0;

 protected:
  AnyGroup() = default;
  AnyGroup(AnyGroup&&) = default;
  AnyGroup& operator=(AnyGroup&&) = default;
};

}  // namespace orefold
