// Random collectives, messages and halos, of any size, type and kind of memory, in subgroups that come and
// go, with delays. Every byte is checked, and memory and descriptors must stay flat. A seed repeats a run.
//
//     soak CALLS SEED THREADS     with 0 threads, it is one rank of a launcher's job
//     soak survive SEED           a rank for kills.py: it starts on a line of input, and shrinks after a
//     failure

#include <fmt/core.h>

#include <chrono>
#include <cstdio>
#include <mutex>
#include <thread>

#include "api/internals.hpp"
#include "base/number.hpp"
#include "soak/round.hpp"
#include "support/process_state.hpp"

namespace peerloom::soak {
namespace {

struct Usage {
  std::size_t descriptors = test::open_files().size();
  double mib = static_cast<double>(test::resident_bytes()) / (1 << 20);
};

/// The teams of an *era* last for so many rounds.
void run_era(Group& world, Rounds& rounds, std::uint64_t seed, std::uint64_t first, std::uint64_t count) {
  // Threads on one GPU cannot load a kernel, or free memory, while one of another group waits.
  const auto meet = [&] {
    if (world.device().backend() == Backend::cuda) Internals::engine(world).meet();
  };
  const std::uint64_t era_seed = scramble(seed) + first;
  Dice own(era_seed + static_cast<std::uint64_t>(world.rank()));
  const auto color = static_cast<int>(own.below(2));
  Group part = world.split(color, static_cast<int>(own.below(100))).value();
  Team all(world, era_seed);
  Team some(part, era_seed + 1);
  for (std::uint64_t round = first; round < first + count; ++round) {
    Dice dice(scramble(seed + 1) + round);
    const bool apart = dice.one_in(3);
    meet();
    try {
      rounds.run(apart ? some : all, dice.next() + (apart ? color * 1'000 : 0));
    } catch (const GroupFailure&) {
      throw;
    } catch (const Error& error) {
      throw Error(
          fmt::format("with seed {}, in round {} on rank {}: {}", seed, round, world.rank(), error.what()));
    }
  }
  meet();
}

/// When nothing but the world is held. A window goes only once its last holder's watch has been round.
Usage settled_usage(Group& world) {
  for (int turn = 0; turn < 3; ++turn) world.allocate_bytes(1);
  Internals::engine(world).meet();
  std::this_thread::sleep_for(std::chrono::milliseconds(250));
  // Ranks that are threads would count the descriptors by which the others look.
  static std::mutex looking;
  std::unique_lock lock(looking);
  const Usage usage;
  lock.unlock();
  Internals::engine(world).meet();
  return usage;
}

void soak(Group& world, std::uint64_t calls, std::uint64_t seed) {
  const auto start = std::chrono::steady_clock::now();
  Rounds rounds(world.device().backend() != Backend::cpu);
  const std::uint64_t eras = std::max<std::uint64_t>(calls / Rounds::calls / 1'000, 2);
  const std::uint64_t length = divide_up(calls, eras * Rounds::calls);
  Usage halfway{0, 0};
  for (std::uint64_t era = 0; era < eras; ++era) {
    if (era == eras / 2) halfway = settled_usage(world);
    run_era(world, rounds, seed, era * length, length);
  }
  const Usage last = settled_usage(world);
  const std::string report = fmt::format(
      "{} calls on each of {} ranks in {:.1f} s, with seed {}; from halfway, {:.1f} to {:.1f} MiB and {} to "
      "{} descriptors",
      eras * length * Rounds::calls, world.size(),
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(), seed, halfway.mib,
      last.mib, halfway.descriptors, last.descriptors);
  // A short run is still meeting new plans, and touching new parts of its staging area.
  const bool warm = calls >= 1'000'000;
  if (last.descriptors > halfway.descriptors || (warm && last.mib > 1.05 * halfway.mib))
    throw Error("not flat: " + report);
  if (world.rank() == 0) fmt::print("{}\n", report);
}

void say(std::string_view what, std::string_view details = "") {
  const std::chrono::duration<double> now = std::chrono::steady_clock::now().time_since_epoch();
  fmt::print("{} {:.6f} {}\n", what, now.count(), details.substr(0, details.find('\n')));
  std::fflush(stdout);
}

void survive(std::uint64_t seed) {
  Rounds rounds(false);
  say("ready");
  if (std::getchar() == EOF) return;
  std::optional<Group> world;
  try {
    world = Group::from_environment();
    say("joined");
    // Short eras, so that many kills come amid a split or an allocation.
    for (std::uint64_t round = 0;; round += 4) run_era(*world, rounds, seed, round, 4);
  } catch (const GroupFailure& failure) {
    say("failed", failure.what());
  }
  if (!world) return;
  Group rest = world->shrink();
  run_era(rest, rounds, seed, 0, 2);
  say("shrunk", std::to_string(rest.size()));
  rest.close();
}

int run(std::span<char*> words) {
  const auto number = [&](std::size_t i) {
    if (const auto value = i < words.size() ? whole_number<std::uint64_t>(words[i]) : std::nullopt)
      return *value;
    throw InvalidArgument("usage: soak CALLS SEED THREADS");
  };
  if (words.size() == 3 && std::string_view(words[1]) == "survive") {
    survive(number(2));
  } else if (const auto threads = static_cast<int>(number(3)); threads != 0) {
    run_threads(threads, [&](Group& world) { soak(world, number(1), number(2)); });
  } else {
    Group world = Group::from_environment();
    soak(world, number(1), number(2));
    world.close();
  }
  return 0;
}

}  // namespace
}  // namespace peerloom::soak

int main(int argc, char** argv) {
  try {
    return peerloom::soak::run({argv, static_cast<std::size_t>(argc)});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "soak: %s\n", error.what());
    return 1;
  }
}
