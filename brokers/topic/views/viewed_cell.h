// One cell of a subscriber's view.
#pragma once

#include <cstdint>

#include "brokers/topic/views/cell_index.h"

namespace mirrorbus::broker {

struct ViewedCell {
  CellIndex::Entry* entry;
  uint64_t since;  // The step at which it entered.
  ViewerList::Place place;
};

}  // namespace mirrorbus::broker
