// Sums a vector over all ranks, on whichever backend PEERLOOM_BACKEND names:
//
//     peerloom run -n 4 -- all_reduce

#include <algorithm>
#include <cstdio>
#include <peerloom/peerloom.hpp>
#include <vector>

int main() try {
  auto world = peerloom::Group::from_environment();
  auto x = world.allocate<float>(1 << 20);

  std::vector<float> values(x.size(), static_cast<float>(world.rank() + 1));
  world.copy(x.local(), values);
  world.all_reduce(x.local(), x.local(), peerloom::Reduce::sum);
  world.copy(values, x.local());

  const int sum = world.size() * (world.size() + 1) / 2;
  const bool right =
      std::ranges::all_of(values, [&](float value) { return value == static_cast<float>(sum); });
  std::printf("rank %d of %d: the sum is %g, which is %s\n", world.rank(), world.size(), values.front(),
              right ? "right" : "wrong");
  return right ? 0 : 1;
} catch (const peerloom::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
