#include "group/transport/transport.hpp"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <new>

#include "base/arithmetic.hpp"
#include "base/text.hpp"
#include "group/thread.hpp"

namespace peerloom::group {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// The threads of ranks that have left, and serve their peers still. The process waits for them at its exit.
class Lingerers {
 public:
  static void add(std::thread thread, std::weak_ptr<Transport> transport) {
    // Made after UCX and the device have started, so destroyed before they end.
    static Lingerers all;
    const std::scoped_lock lock(all.mutex_);
    std::erase_if(all.threads_, [](auto& entry) {
      if (entry.second.expired()) entry.first.join();
      return !entry.first.joinable();
    });
    all.threads_.emplace_back(std::move(thread), std::move(transport));
  }

  Lingerers() = default;
  Lingerers(const Lingerers&) = delete;
  Lingerers& operator=(const Lingerers&) = delete;
  ~Lingerers() {
    // A forked child has no such threads, and may neither join nor destroy them.
    if (birthplace_.forked()) std::ignore = new (std::nothrow) auto(std::move(threads_));
    for (auto& entry : threads_) entry.first.join();
  }

 private:
  Birthplace birthplace_;
  std::mutex mutex_;
  std::vector<std::pair<std::thread, std::weak_ptr<Transport>>> threads_;
};

/// Collective. Every rank's text, of any length.
std::vector<std::string> gather_texts(Member& member, const Call& call, std::string_view mine) {
  struct Page {
    std::size_t bytes = 0;
    std::array<char, Contribution::capacity - sizeof bytes> text{};
  };
  std::vector<std::string> all(static_cast<std::size_t>(member.size()));
  for (bool more = true; more;) {
    Page page;
    page.bytes = mine.copy(page.text.data(), page.text.size());
    mine.remove_prefix(page.bytes);
    const std::vector<Page> pages = member.gather(call, page);
    more = false;
    for (std::size_t rank = 0; rank < all.size(); ++rank) {
      all[rank].append(pages[rank].text.data(), pages[rank].bytes);
      more = more || pages[rank].bytes == page.text.size();
    }
  }
  return all;
}

}  // namespace

std::shared_ptr<Transport> Transport::open(Member& member, Space space, bool always_rma) {
  const Call call{.kind = Call::Kind::start};
  std::shared_ptr<Transport> transport;
  member.agree(call, attempt(member.rank(), [&] {
                 transport = std::make_shared<Transport>(member, space, always_rma);
                 transport->alarm_ = Descriptor(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
                 if (!transport->alarm_) throw_errno("cannot make an eventfd");
               }));
  transport->thread_ = start_thread("peerloom-net", [transport] { transport->run(); });
  member.set_poller([polled = transport.get()] { return polled->poll(); });
  // The thread has a reference of its own, since it may have to outlive the rank.
  std::shared_ptr<Transport> handle(transport.get(), [transport, &member](Transport*) mutable {
    member.set_poller(nullptr);
    std::exchange(transport, nullptr)->leave(member.timeout());
  });
  handle->connect(member);
  return handle;
}

void Transport::connect(Member& member) {
  const Call call{.kind = Call::Kind::start};
  std::string own;
  member.agree(call, attempt(member.rank(), [&] {
                 const auto lock = borrow();
                 own = courier_.wire().address();
               }));
  const std::vector<std::string> addresses = gather_texts(member, call, own);
  member.agree(call, attempt(member.rank(), [&] {
                 const auto lock = borrow();
                 for (int peer = 0; peer < member.size(); ++peer) {
                   if (member.is_remote(peer))
                     courier_.connect(peer, addresses[static_cast<std::size_t>(peer)]);
                 }
               }));
  if (const auto lock = borrow(); !courier_.greet()) member.check();
}

std::unique_lock<std::mutex> Transport::borrow() {
  polled_.store(true, std::memory_order_relaxed);
  return std::unique_lock(mutex_);
}

std::shared_ptr<void> Transport::share(Member& member, const Call& call, Exposures::Entry region,
                                       std::vector<std::byte*>& addresses) {
  struct Notice {
    Failure failure;
    std::uint32_t key = 0;
    std::uint64_t address = 0;
    std::size_t rma_key_bytes = 0;
    std::array<char, 480> rma_key{};
  };
  Notice mine;
  mine.address = address_of(region.bytes.data());
  mine.failure = attempt(member.rank(), [&] {
    const auto lock = borrow();
    for (int peer = 0; peer < member.size(); ++peer) {
      if (peer == member.rank() || member.is_remote(peer)) region.holders |= std::uint64_t{1} << peer;
    }
    // Memory that is not registered is reached by messages.
    if (Wire::Registration registration = courier_.enrol(region.bytes);
        registration.key.size() <= mine.rma_key.size()) {
      mine.rma_key_bytes = registration.key.copy(mine.rma_key.data(), mine.rma_key.size());
      region.registration = std::move(registration.hold);
    }
    mine.key = courier_.exposures().add(std::move(region));
  });
  const std::vector<Notice> notices = member.gather(call, mine);

  std::vector<Far> held;
  for (int peer = 0; peer < member.size(); ++peer) {
    const Notice& notice = notices[static_cast<std::size_t>(peer)];
    if (notice.failure || (peer != member.rank() && !member.is_remote(peer))) continue;
    held.push_back({peer, notice.key});
    if (peer == member.rank()) continue;
    addresses[static_cast<std::size_t>(peer)] = held.back().pointer();
    const auto lock = borrow();
    courier_.learn(held.back(), {notice.rma_key.data(), notice.rma_key_bytes}, notice.address);
  }
  std::shared_ptr<void> hold{nullptr, [transport = weak_from_this(), held, birthplace = Birthplace()](void*) {
                               if (birthplace.forked()) return;
                               if (const auto alive = transport.lock()) alive->release(held);
                             }};
  for (const Notice& notice : notices) {
    if (notice.failure) notice.failure.raise();
  }
  return hold;
}

void Transport::release(const std::vector<Far>& regions) {
  const std::scoped_lock lock(released_mutex_);
  released_.insert(released_.end(), regions.begin(), regions.end());
  wake();
}

void Transport::pass_on_releases() {
  std::unique_lock lock(released_mutex_);
  const std::vector<Far> regions = std::exchange(released_, {});
  lock.unlock();
  for (const Far region : regions) courier_.release(region);
}

void Transport::settle_releases() {
  const auto lock = borrow();
  pass_on_releases();
  courier_.flush();
}

void Transport::set_landing(std::unique_ptr<Landing> landing) {
  const auto lock = borrow();
  courier_.set_landing(std::move(landing));
}

bool Transport::put(const Delivery& delivery) {
  const auto lock = borrow();
  return courier_.put(delivery);
}

bool Transport::get(std::span<std::byte> to, const void* from) {
  const auto lock = borrow();
  return courier_.get(to, from);
}

bool Transport::poll() {
  polled_.store(true, std::memory_order_relaxed);
  const std::unique_lock lock(mutex_, std::try_to_lock);
  return lock.owns_lock() && courier_.serve();
}

void Transport::wake() const { ::eventfd_write(alarm_.get(), 1); }

void Transport::leave(std::chrono::nanoseconds timeout) {
  std::unique_lock lock(mutex_);
  pass_on_releases();
  courier_.leave();
  const std::uint64_t remaining = courier_.remaining();
  const bool lingers =
      remaining != 0 && (needed_after_leaving_.load() || courier_.exposures().has_window_of(remaining));
  end_ = Clock::now() + (lingers ? timeout : 0s);
  lock.unlock();
  wake();
  if (lingers) {
    Lingerers::add(std::move(thread_), weak_from_this());
  } else {
    thread_.join();
  }
}

void Transport::run() {
  for (bool woken = true;;) {
    std::array watched{pollfd{alarm_.get(), POLLIN, 0}, pollfd{-1, POLLIN, 0}};
    // While another thread polls, this one stays off the network, or every message would wake it.
    int patience_ms = 1;
    if (const bool in_use = polled_.exchange(false, std::memory_order_relaxed); woken || !in_use) {
      const std::scoped_lock lock(mutex_);
      if (end_ && (Clock::now() >= *end_ || courier_.remaining() == 0)) return;
      pass_on_releases();
      courier_.look_for_faults();
      if (!in_use) {
        const bool more = courier_.serve();
        watched[1].fd = more || courier_.stuck() ? -1 : courier_.wire().arm();
        patience_ms = watched[1].fd < 0 && !courier_.stuck() ? 0 : 100;
      }
    }
    ::poll(watched.data(), watched.size(), patience_ms);
    eventfd_t rings = 0;
    woken = watched[0].revents != 0 && ::eventfd_read(alarm_.get(), &rings) == 0;
  }
}

}  // namespace peerloom::group
