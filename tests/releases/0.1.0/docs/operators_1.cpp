#include <plait/plait.h>

#include <cassert>

int main() {
  const plait::Array x = plait::reshape(plait::arange(6.0), {2, 3});
  x -= plait::mean(x, 1, {.keepdims = true});
  plait::assign(x, {x < 0}, 0);                                     // x[x < 0] = 0
  const plait::Array last = plait::index(x, {plait::ellipsis, -1});  // x[..., -1]
  assert(plait::all(last == 1).item<bool>());
}
