#pragma once

#include "core/shared.hpp"

namespace orefold {

/// A pass's declaration of the row state that its blocks carry. See RowState.
struct RowStateUse {
  const char* name;  ///< Passes that give the same name share the state.
  Index row_bytes;
  Index version;    ///< The pass leaves this version. It must differ whenever the records would.
  Index model = 0;  ///< This tells apart the models of one dataset, such as restarts. Another's state has no version.
};

}  // namespace orefold
