#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "peerloom/device.hpp"
#include "peerloom/export.hpp"
#include "peerloom/id.hpp"
#include "peerloom/message.hpp"
#include "peerloom/options.hpp"
#include "peerloom/symmetric.hpp"
#include "peerloom/types.hpp"

namespace peerloom {

class Arguments;
class Bundle;
class Kernel;
class Plan;
class Store;
struct Grid;
struct Source;
namespace device {
struct Peers;
}

/// The optional part of a collective call.
struct CallOptions {
  /// With a stream, the call is enqueued on it and returns. Without, it returns when it is done.
  std::optional<Stream> stream{};
  /// One that `peerloom info` lists, or that `Group::add_algorithm` has added. By default it is chosen by
  /// size and buffer kind.
  std::string_view algorithm{};
  /// Makes a sum pre-multiplied. All ranks give one or none does, and each may give its own.
  std::optional<Factor> factor{};
};

/// Any collective call as a value, for code that queues calls or drives several ranks.
struct CollectiveCall {
  Collective collective = Collective::all_reduce;
  ConstView input{};
  View output{};
  /// Each is ignored by a collective that has none.
  Reduce op = Reduce::sum;
  int root = 0;
  CallOptions options{};
};

/// Whether a group has failed, and why.
class Status {
 public:
  bool ok() const noexcept { return !error_; }
  /// Throws the group's failure, if it has one.
  void check() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  friend class Group;
  std::exception_ptr error_;
};

/// One rank's end of a group of 1 to 64 ranks, which may be processes, threads, or both.
///
/// All ranks make the *collective* calls in the same order, with the same count, type and operation;
/// otherwise they get a `Mismatch`. One thread at a time may use a group, but any thread may call
/// `status`, `idle`, `set_timeout` and `abort`.
class PEERLOOM_API Group {
 public:
  /// Joins the job that `peerloom run`, torchrun, mpirun or srun started. With no launcher, a group of one.
  static Group from_environment(const Options& options = {});
  static Group from_id(const Id& id, int rank, int size, const Options& options = {});
  static Group from_store(Store& store, int rank, int size, const Options& options = {});

  Group(Group&& other) noexcept;
  Group& operator=(Group&& other) noexcept;
  /// Closes the group. A failure that no call has thrown yet is written to the log.
  ~Group();

  int rank() const;
  int size() const;
  /// The host that a rank is on. Hosts are numbered from 0, in the order of their first ranks.
  int host(int rank) const;
  Device device() const;
  /// A stream that the group owns, and on which calls without a stream run.
  Stream stream() const;

  /// Collective. Ranks with the same colour form a new group, ordered by key and then by rank.
  /// A rank with a negative colour joins none.
  std::optional<Group> split(int color, int key = 0);
  /// Collective among the ranks that live, have not closed the group and are not `excluded`, whether or not
  /// it has failed. They form a new group, in their order. All exclude the same ranks.
  Group shrink(const std::vector<int>& excluded = {});

  // Symmetric memory

  /// Collective. Allocates zeroed memory on every rank, and makes it symmetric.
  Window allocate_bytes(std::size_t bytes);
  template <class T>
  Symmetric<T> allocate(std::size_t count) {
    constexpr std::size_t most = std::numeric_limits<std::size_t>::max();
    return Symmetric<T>(allocate_bytes(count > most / sizeof(T) ? most : count * sizeof(T)));
  }
  /// Collective. Makes any part of a `Buffer`, or of another window, symmetric in this group.
  Window rendezvous(void* data, std::size_t bytes);

  /// Copies between the host and this rank's device, either way, or within either.
  void copy(View to, ConstView from, std::optional<Stream> stream = {});

  // One-sided calls. A peer's memory is named by the same place in this rank's own copy.
  // With a stream they are enqueued; without, they return when done.

  void put(View to, ConstView from, int peer, std::optional<Stream> stream = {});
  void get(View to, ConstView from, int peer, std::optional<Stream> stream = {});
  /// Updates a peer's word, any `std::uint64_t` of symmetric memory. A rank that sees the update also
  /// sees what this rank wrote before it.
  void signal(std::uint64_t* word, Signal op, std::uint64_t value, int peer,
              std::optional<Stream> stream = {});
  /// `put`, then `signal`.
  void put_signal(View to, ConstView from, std::uint64_t* word, Signal op, std::uint64_t value, int peer,
                  std::optional<Stream> stream = {});
  /// Waits until this rank's own word compares so with `value`.
  void wait_signal(const std::uint64_t* word, Compare compare, std::uint64_t value,
                   std::optional<Stream> stream = {});

  // Collectives. Input and output are apart, or in place as each describes.

  /// After it, every rank sees what any rank wrote before it.
  void barrier(std::optional<Stream> stream = {});
  /// In place: `input` and `output` are the same memory.
  void all_reduce(ConstView input, View output, Reduce op = Reduce::sum, const CallOptions& options = {});
  /// `output` holds one input per rank, in rank order. In place: `input` is this rank's part of `output`.
  void all_gather(ConstView input, View output, const CallOptions& options = {});
  /// `input` holds one output per rank, in rank order. In place: `output` is this rank's part of `input`.
  void reduce_scatter(ConstView input, View output, Reduce op = Reduce::sum, const CallOptions& options = {});

  /// Both hold one block per rank, and block r goes to rank r. In place: they are the same memory.
  void all_to_all(ConstView input, View output, const CallOptions& options = {});

  // Collectives with a root. A buffer that only the root needs is ignored on the other ranks, and may be
  // `{}`.

  /// Every `output` gets the root's `input`. In place: they are the same memory.
  void broadcast(ConstView input, View output, int root, const CallOptions& options = {});
  /// As `all_reduce`, `all_gather` and `reduce_scatter` for their buffers.
  void reduce(ConstView input, View output, Reduce op, int root, const CallOptions& options = {});
  void gather(ConstView input, View output, int root, const CallOptions& options = {});
  void scatter(ConstView input, View output, int root, const CallOptions& options = {});

  // Calls as values

  void run(const CollectiveCall& call);
  /// Collective. Does ahead of time what a first call of its kind waits for its peers for, and moves no data.
  void prepare(const CollectiveCall& call);
  /// Whether there is nothing left to prepare. It throws the `InvalidArgument` that the call would.
  bool is_prepared(const CollectiveCall& call) const;

  // Collectives with a count per rank. Blocks follow each other with no gap.

  /// Rank r gives `counts[r]` elements. In place: `input` is this rank's part of `output`.
  void all_gather_v(ConstView input, View output, std::span<const std::size_t> counts,
                    std::optional<Stream> stream = {});
  /// This rank sends `input_counts[r]` elements to rank r, and gets `output_counts[r]` from it.
  /// In place: the memory is the same, and so are the two lists.
  void all_to_all_v(ConstView input, std::span<const std::size_t> input_counts, View output,
                    std::span<const std::size_t> output_counts, std::optional<Stream> stream = {});

  // Algorithms of the user's own

  /// Collective, with the same plan on all ranks. Verifies it, and lets calls name it by `Plan::name`.
  /// Plans of one collective may share a name if their roots differ.
  void add_algorithm(const Plan& plan);
  /// Collective. Makes an algorithm the default for the calls whose larger buffer, at the root if there is
  /// one, has from `min_bytes` to `max_bytes`. Where ranges overlap, the latest holds.
  void set_default(Collective collective, std::string_view algorithm, std::size_t min_bytes = 0,
                   std::size_t max_bytes = std::numeric_limits<std::size_t>::max());
  /// Calls the custom collective that was added under the name `algorithm`.
  void run(std::string_view algorithm, ConstView input, View output, Reduce op = Reduce::sum,
           std::optional<Stream> stream = {});

  // Messages between two ranks, which arrive in the order sent. Count and type must agree at the two ends.

  /// May wait for the peer to receive, so two ranks that both send first need `send_receive`.
  void send(ConstView data, int peer, std::optional<Stream> stream = {});
  void receive(View data, int peer, std::optional<Stream> stream = {});
  /// Moves all the messages at once, so that only those of one pair and direction wait for each other.
  void send_receive(std::span<const Send> sends, std::span<const Receive> receives,
                    std::optional<Stream> stream = {});

  // Kernels of the user's own, with peerloom/bundle.hpp

  /// Collective, though each rank may give another source. Builds it for this rank's device, and returns once
  /// all ranks have loaded theirs, so that no load can hold up a launch. If one fails, all throw, and the
  /// group stays usable.
  Bundle load(const Source& source);
  /// The same for a bundle that was saved, or built ahead of time.
  Bundle load(const Bundle& bundle);
  /// The handle by which a kernel reaches a window of this group on every rank. It is not collective.
  /// The first call for a window waits for the group's stream.
  device::Peers peers(const Window& window);
  /// As `Kernel::launch` on this rank's device, and the group knows of it: `synchronize` and `close` wait for
  /// it, no load or release of memory overtakes it, and a wait that gives up in it is thrown as the group's
  /// failure.
  void launch(const Kernel& kernel, const Grid& grid, const Arguments& arguments,
              std::optional<Stream> stream = {});

  // Progress and failure

  /// Waits for the calls that this rank has enqueued, and throws if the group has failed.
  void synchronize();
  /// The same, after all else on `stream`, such as replays of a graph.
  void synchronize(Stream stream);
  /// Whether all that this rank has enqueued is known to be done, which it never is once a graph has captured
  /// a call. It does not block.
  bool idle() const;
  /// Replaces `Options::timeout` on this rank, for the waits under way too, and for subgroups made later.
  void set_timeout(std::chrono::duration<double> timeout);
  std::chrono::duration<double> timeout() const;
  /// Costs one load while all is well.
  Status status() const;
  /// Fails the group on all ranks, which ends their waits on the host and on the device.
  void abort(std::string_view reason);
  /// Waits for enqueued calls, leaves the group, and throws a failure that no call has thrown yet.
  /// It does not wait for peers. Afterwards every call but `close` is an error.
  void close();

 private:
  friend struct Internals;
  struct State;
  explicit Group(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

/// Runs `body` on `size` new threads, each a rank of a new group, and returns when all have ended.
/// If one throws, the group is aborted and that exception is thrown from here.
PEERLOOM_API void run_threads(int size, const std::function<void(Group&)>& body, const Options& options = {});

}  // namespace peerloom
