#pragma once

#include <string>
#include <utility>
#include <vector>

#include "orefold/detail/engine.hpp"
#include "orefold/operations.hpp"

namespace orefold {

/// A request for `size` elements of one operation. The groups of a call are its reduction object.
template <Operation Op>
struct Group {
  Index size = 1;
  Technique technique = Technique::automatic;  ///< If it is not automatic, it overrides the Config's.
  std::string name{};                          ///< The name appears in the plan and in errors.
};

/// A group after its pass. Copies share the elements, which last as long as any of them.
template <Operation Op>
class Results {
 public:
  explicit Results(detail::GroupResult group_result) : result_(std::move(group_result)) {}

  Index size() const { return result_.elements.size; }

  /// Throws an InputError if `element` is out of range.
  auto operator[](Index element) const {
    if (element < 0 || element >= size()) detail::reject_element(element, size());
    const auto& state = result_.elements.at<typename Op::State>(element);
    if constexpr (requires { Op::result(state); }) {
      return Op::result(state);
    } else {
      return state;
    }
  }

  auto to_vector() const {
    std::vector<decltype((*this)[0])> all;
    all.reserve(size());
    for (Index element = 0; element < size(); ++element) all.push_back((*this)[element]);
    return all;
  }

  const Plan& plan() const { return result_.plan; }

 private:
  detail::GroupResult result_;
};

}  // namespace orefold
