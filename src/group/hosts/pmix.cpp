#include "group/hosts/pmix.hpp"

#include <fmt/format.h>

#include <atomic>
#include <cstdlib>
#include <future>

#include "base/library.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "group/hosts/pmix_abi.hpp"
#include "peerloom/error.hpp"

namespace peerloom::group {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::string_view other_way = "set PEERLOOM_STORE and PEERLOOM_SECRET to do without PMIx";

/// The process's session with its server. PMIx counts its users, so MPI can have it too, before or after.
/// It lasts until the process exits, since a launcher takes its end for the end of the rank.
class Client {
 public:
  static Client& get() {
    static Client client;
    return client;
  }
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client() {
    if (!birthplace_.forked()) entry<pmix::Finalize>("PMIx_Finalize")(nullptr, 0);
  }

  template <class Signature>
  Signature* entry(const char* name) const {
    return reinterpret_cast<Signature*>(library_.find(name));
  }

  template <class Signature, class... Arguments>
  void call(const char* name, Arguments... arguments) const {
    check(entry<Signature>(name)(arguments...), name);
  }

  void check(pmix::Status status, const char* name) const {
    if (status == pmix::success) return;
    throw Unavailable(fmt::format("{} failed with {}; {}", name,
                                  entry<pmix::ErrorString>("PMIx_Error_string")(status), other_way));
  }

  pmix::Process self;
  /// Each has a key of its own.
  std::atomic<std::uint64_t> exchanges = 0;

 private:
  Client() { call<pmix::Init>("PMIx_Init", &self, nullptr, 0); }

  Library library_{"libpmix, through which ranks on several hosts meet under mpirun and srun",
                   std::array<std::string, 2>{"libpmix.so.2", "libpmix.so"},
                   fmt::format("put the launcher's own in LD_LIBRARY_PATH, or {}", other_way)};
  Birthplace birthplace_;
};

/// A request to PMIx's thread, with the arguments that it may still read after the caller has given up.
struct Request {
  pmix::Process owner{};
  pmix::Info info{};
  std::string key{};
  std::promise<pmix::Status> status{};

  static void finish(pmix::Status status, void* context) {
    const std::unique_ptr<Request> request(static_cast<Request*>(context));
    request->status.set_value(status);
  }

  /// `begin` hands the request to PMIx, which finishes it only if it says that all is well so far.
  template <class Begin>
  static std::future<pmix::Status> start(Begin begin) {
    auto* request = new Request;
    std::future<pmix::Status> future = request->status.get_future();
    const pmix::Status status = begin(*request);
    if (status != pmix::success) finish(status == pmix::done_at_once ? pmix::success : status, request);
    return future;
  }
};

class PmixExchange final : public Exchange {
 public:
  PmixExchange(int rank, int size, std::chrono::nanoseconds timeout) : size_(size), timeout_(timeout) {
    if (client_.self.rank == static_cast<std::uint32_t>(rank)) return;
    throw InvalidArgument(
        fmt::format("the launcher calls this process rank {}, but PMIx calls it rank {}; {}", rank,
                    client_.self.rank, other_way));
  }

  std::vector<std::string> all_gather(const std::string& mine, const Tend& tend) override {
    const std::string key = fmt::format("peerloom.{}", client_.exchanges++);
    std::string bytes = mine;
    pmix::Value value;
    value.type = pmix::type_bytes;
    value.bytes = {bytes.data(), bytes.size()};
    client_.call<pmix::Put>("PMIx_Put", pmix::scope_global, key.c_str(), &value);
    client_.call<pmix::Commit>("PMIx_Commit");

    std::future<pmix::Status> fenced = fence();
    for (const auto deadline = Clock::now() + timeout_; fenced.wait_for(50ms) != std::future_status::ready;) {
      if (tend) tend();
      if (Clock::now() >= deadline) time_out(key);
    }
    client_.check(fenced.get(), "PMIx_Fence");
    std::vector<std::string> all;
    all.reserve(static_cast<std::size_t>(size_));
    for (int peer = 0; peer < size_; ++peer) all.push_back(get(peer, key));
    return all;
  }

 private:
  pmix::Process process_of(int rank) const { return {client_.self.job, static_cast<std::uint32_t>(rank)}; }

  std::future<pmix::Status> fence() const {
    auto* const begin = client_.entry<pmix::FenceLater>("PMIx_Fence_nb");
    return Request::start([&](Request& request) {
      std::string_view(pmix::collect_data).copy(request.info.key.data(), request.info.key.size());
      request.info.value.type = pmix::type_bool;
      request.info.value.flag = true;
      return begin(nullptr, 0, &request.info, 1, Request::finish, &request);
    });
  }

  std::string get(int peer, const std::string& key) const {
    const pmix::Process owner = process_of(peer);
    pmix::Value* value = nullptr;
    client_.call<pmix::Get>("PMIx_Get", &owner, key.c_str(), nullptr, 0, &value);
    const std::unique_ptr<void, void (*)(void*)> box(value, std::free);
    if (value->type != pmix::type_bytes)
      throw Error(fmt::format("PMIx has altered the value of rank {}", peer));
    const std::unique_ptr<void, void (*)(void*)> bytes(value->bytes.data, std::free);
    return {value->bytes.data, value->bytes.size};
  }

  /// A fence does not say who is missing, so each rank's value is asked for directly.
  [[noreturn]] void time_out(const std::string& key) const {
    auto* const begin = client_.entry<pmix::GetLater>("PMIx_Get_nb");
    std::vector<std::future<pmix::Status>> answers;
    answers.reserve(static_cast<std::size_t>(size_));
    for (int peer = 0; peer < size_; ++peer) {
      answers.push_back(Request::start([&](Request& request) {
        request.owner = process_of(peer);
        request.key = key;
        const auto done = [](pmix::Status status, pmix::Value*, void* context) {
          Request::finish(status, context);
        };
        return begin(&request.owner, request.key.c_str(), nullptr, 0, done, &request);
      }));
    }
    const Clock::time_point end = Clock::now() + 1s;
    std::vector<int> missing;
    for (int peer = 0; peer < size_; ++peer) {
      std::future<pmix::Status>& answer = answers[static_cast<std::size_t>(peer)];
      if (answer.wait_until(end) != std::future_status::ready || answer.get() != pmix::success) {
        missing.push_back(peer);
      }
    }
    throw Timeout(
        fmt::format("timed out: rank {} waited {:g} s in start-up for {} (PEERLOOM_TIMEOUT sets the limit)",
                    client_.self.rank, std::chrono::duration<double>(timeout_).count(),
                    missing.empty() ? "PMIx, though all ranks have arrived"
                                    : format_ranks(missing) + ", which did not arrive"));
  }

  Client& client_ = Client::get();
  int size_;
  std::chrono::nanoseconds timeout_;
};

}  // namespace

std::unique_ptr<Exchange> make_pmix_exchange(int rank, int size, std::chrono::nanoseconds timeout) {
  return std::make_unique<PmixExchange>(rank, size, timeout);
}

}  // namespace peerloom::group
