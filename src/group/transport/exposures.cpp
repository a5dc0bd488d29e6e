#include "group/transport/exposures.hpp"

#include <algorithm>

#include "peerloom/error.hpp"

namespace peerloom::group {

std::uint32_t Exposures::add(Entry entry) {
  const auto key =
      static_cast<std::size_t>(std::ranges::find(entries_, 0U, &Entry::holders) - entries_.begin());
  if (key >> Far::key_bits != 0)
    throw OutOfMemory("too many windows are waiting for other hosts to release them");
  if (entry.bytes.size() >> Far::offset_bits != 0)
    throw OutOfMemory("a window across hosts has less than 4 TiB");
  if (key == entries_.size()) entries_.emplace_back();
  entries_[key] = std::move(entry);
  return static_cast<std::uint32_t>(key);
}

std::byte* Exposures::find(Far place, std::size_t bytes) const {
  if (place.key >= entries_.size()) return nullptr;
  const std::span<std::byte> region = entries_[place.key].bytes;
  return place.offset <= region.size() && bytes <= region.size() - place.offset ? region.data() + place.offset
                                                                                : nullptr;
}

void Exposures::release(std::uint32_t key, int holder) {
  if (key >= entries_.size()) return;
  Entry& entry = entries_[key];
  entry.holders &= ~(std::uint64_t{1} << holder);
  if (entry.holders != 0) return;
  entry.registration.reset();
  entry = {};
}

void Exposures::release_all(int holder) {
  for (std::uint32_t key = 0; key < entries_.size(); ++key) release(key, holder);
}

bool Exposures::has_window_of(std::uint64_t holders) const {
  return std::ranges::any_of(
      entries_, [&](const Entry& entry) { return entry.window && (entry.holders & holders) != 0; });
}

}  // namespace peerloom::group
