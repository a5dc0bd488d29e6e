#include "team.hpp"

#include <ATen/ops/zeros.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <atomic>
#include <thread>

namespace peerloom::adapter {

Team::Team(const Membership& membership, c10::Device device, const std::string& kernels)
    : group_(membership.join(c10::str("symmetric/", device.type()), device, {})),
      rank_(membership.rank),
      size_(membership.size),
      device_(device) {
  for (int peer = 0; peer < size_; ++peer) hosts_.push_back(group_.host(peer));
  if (device.is_cpu()) return;
  verdict_ = at::zeros({1}, at::TensorOptions(at::kInt).device(c10::kCPU).pinned_memory(true));
  kernel_ = group_.load(Source::from_file(kernels)).kernel("signal_pads");
}

Window Team::allocate(std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  check();
  return group_.allocate_bytes(bytes);
}

Window Team::rendezvous(void* data, std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  check();
  return group_.rendezvous(data, bytes);
}

void Team::copy(void* to, const void* from, std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  group_.copy({to, bytes, DataType::uint8}, {from, bytes, DataType::uint8});
}

std::string Team::describe_timeout(int channel, int peer, bool putting) const {
  return c10::str("timed out: rank ", rank_, " waited for rank ", peer,
                  putting ? " to take its previous signal" : " to signal", " on channel ", channel);
}

void Team::check() {
  if (verdict_.defined()) {
    // As the kernel writes it.
    if (const int word = std::atomic_ref(*verdict_.data_ptr<int>()).load(); word != 0)
      group_.abort(describe_timeout(word >> 8, word >> 2 & 63, (word & 3) == 1));
  }
  group_.status().check();
}

void Team::flip_on_host(std::uint32_t& word, std::uint32_t from, const Signalling& step,
                        Clock::time_point start) {
  using namespace std::chrono_literals;
  // Pairs with the peer's exchange of the same word.
  for (std::uint32_t seen = from;
       !std::atomic_ref(word).compare_exchange_strong(seen, 1 - from, std::memory_order_acq_rel);
       seen = from) {
    const Clock::duration waited = Clock::now() - start;
    {
      const std::scoped_lock lock(mutex_);
      if (waited > (step.timeout.count() != 0 ? step.timeout : group_.timeout()))
        group_.abort(describe_timeout(step.channel, step.peer, from == 0));
      check();
    }
    waited < 2ms ? std::this_thread::yield()
                 : std::this_thread::sleep_for(std::min<Clock::duration>(waited / 8, 1ms));
  }
}

void Team::signal_on_host(const Window& pads, const Signalling& step) {
  const Clock::time_point start = Clock::now();
  const bool barrier = step.puts && step.awaits;
  for (const bool putting : {true, false}) {
    for (Signalling part = step;
         (putting ? step.puts : step.awaits) && part.peer < (barrier ? size_ : step.peer + 1); ++part.peer) {
      if (barrier && part.peer == rank_) continue;
      auto* const words =
          static_cast<std::uint32_t*>(pads.peer(putting ? part.peer : rank_)) + step.channel * size_;
      flip_on_host(words[putting ? rank_ : part.peer], putting ? 0 : 1, part, start);
    }
  }
}

void Team::signal(const Window& pads, const Signalling& step) {
  const auto channels = static_cast<int>(pads.bytes() / sizeof(std::uint32_t)) / size_;
  TORCH_CHECK_VALUE(step.channel >= 0 && step.channel < channels,
                    "peerloom: the signal pad has channels 0 to ", channels - 1, ", not ", step.channel);
  const bool barrier = step.puts && step.awaits;
  for (int peer = step.peer; peer < (barrier ? size_ : step.peer + 1); ++peer) std::ignore = pads.peer(peer);

  std::unique_lock lock(mutex_);
  check();
  if (!kernel_) {
    lock.unlock();
    return without_gil([&] { signal_on_host(pads, step); });
  }
  const auto timeout_ns = static_cast<std::uint64_t>(std::chrono::nanoseconds(step.timeout).count());
  group_.launch(*kernel_, {.threads = barrier ? size_ : 1},
                {group_.peers(pads), pads.local(), step.channel, step.peer, int{step.puts}, int{step.awaits},
                 timeout_ns, verdict_.data_ptr()},
                stream_for(c10::impl::VirtualGuardImpl(device_.type()).getStream(device_)));
}

void Team::close() noexcept {
  const std::scoped_lock lock(mutex_);
  try {
    group_.synchronize();
    check();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a call or the watchdog has told of it
  }
  close_quietly(group_);
}

}  // namespace peerloom::adapter
