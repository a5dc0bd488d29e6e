#include "base/process.hpp"

#include <pthread.h>
#include <sys/random.h>
#include <unistd.h>

#include <cerrno>

#include "base/text.hpp"

namespace peerloom {

void randomize(std::span<std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t got = ::getrandom(bytes.data(), bytes.size(), 0);
    if (got < 0 && errno != EINTR) throw_errno("cannot get random bytes");
    if (got > 0) bytes = bytes.subspan(static_cast<std::size_t>(got));
  }
}

std::uint64_t process_token() {
  // The random part tells containers apart, where process ids repeat; the id tells a fork from its parent.
  static const std::uint64_t salt = [] {
    std::uint64_t value = 0;
    randomize(std::as_writable_bytes(std::span(&value, 1)));
    return value;
  }();
  return salt + static_cast<std::uint64_t>(::getpid());
}

std::atomic<std::uint32_t> Birthplace::forks_{0};

Birthplace::Birthplace() : generation_(forks_.load(std::memory_order_relaxed)) {
  [[maybe_unused]] static const int registered =
      ::pthread_atfork(nullptr, nullptr, [] { forks_.fetch_add(1, std::memory_order_relaxed); });
}

}  // namespace peerloom
