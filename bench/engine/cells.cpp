#include "cells.h"

namespace bench {

Cells make_cells(std::size_t count, std::uint32_t work) {
  Cells cells(count);
  for (std::size_t i = 0; i < count; ++i) cells[i] = {.value = i + 1, .work = work};
  return cells;
}

std::uint64_t spin(std::uint64_t value, std::uint32_t steps) {
  for (std::uint32_t i = 0; i < steps; ++i) value = std::rotl(value * 0xd1342543de82ef95, 17);
  return value;
}

}  // namespace bench
