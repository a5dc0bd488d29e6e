#pragma once

// What the host and the library's kernels must agree on. Both compile this file, so it includes nothing,
// as do all device headers: a standard header would multiply the time that a compilation takes.

namespace peerloom::detail {

using u32 = unsigned int;
using u64 = unsigned long long;

inline constexpr int most_ranks = 64;
inline constexpr int most_threads = 512;
/// Fewer, since polling a packet from each peer at once takes more registers.
inline constexpr int most_packet_threads = 384;
inline constexpr int warp_threads = 32;
inline constexpr int most_blocks = 1024;

/// A packet is 16 bytes: two 8-byte words, each with 4 bytes of payload and the call's number.
inline constexpr u32 packet_payload = 8;
inline constexpr u32 packet_bytes = 16;

/// Byte offsets in a rank's arena. Calls alternate between two halves, each with a header from every peer,
/// flags and packets, and between the two halves of the scratch that follows them.
namespace arena {

/// One word per block: the number of the last call, and the bit below.
inline constexpr u64 counters = 0;
inline constexpr u64 running = 1ULL << 32;
/// Set by the one thread that may write the mailbox's fault. It keeps later calls from passing on data that
/// never came.
inline constexpr u64 fault_claim = counters + 8ULL * most_blocks;
/// Counts finished blocks in the last calls before the wrap.
inline constexpr u64 scrub_count = fault_claim + 8;
/// How many errands kernels have handed to the host.
inline constexpr u64 errand_count = scrub_count + 8;
inline constexpr u64 halves = 16384;

/// A header is up to eight packets. The first two describe the call; `Greetings` has the rest.
inline constexpr u64 header_bytes = 128;
inline constexpr u64 flags = header_bytes * most_ranks;
inline constexpr u64 flag_count = 32768;
inline constexpr u64 packets = flags + 8 * flag_count;
inline constexpr u64 packet_area = 4 << 20;
inline constexpr u32 half_bytes = packets + packet_area;

inline constexpr u64 scratch = halves + 2ULL * half_bytes;

}  // namespace arena

/// Why a kernel gave up.
struct Fault {
  enum Kind : u32 {
    none,
    mismatch,
    /// With a count per rank: `peers_call` has this rank's bytes and the peer's, for a block that this rank
    /// sends or expects.
    sent_count,
    expected_count,
    timeout,
    left,
    overlap,
    signal_timeout,
    signal_abandoned,
    /// The mailbox has the two labels.
    halo_mismatch,
    /// The rest are the device API's. For these two, `call` has a `Place`, and the barrier or the tag.
    wait_timeout,
    wait_abandoned,
    /// `call` has the offset and the bytes, and `peers_call` the window's bytes.
    outside_window,
    no_barrier,
    no_tag,
  };
  enum Place : u32 { in_barrier, in_packets, in_wait_until, in_product };

  Kind kind;
  int peer;
  /// The ranks whose header has not come.
  u64 absent;
  /// For a signal: how the word is compared, and with what.
  u64 call[2];
  u64 peers_call[2];
};

/// What a kernel asks its host to do on another: a put and then an update of a word, either of which may be
/// left out, or a get. The other host's addresses are `group::Far`.
struct Errand {
  char* to;
  /// Null if the data is in `payload`.
  char* from;
  u64 bytes;
  u64* word;
  u64 value;
  bool adds;
  bool fetches;
  /// It is done only once it has landed.
  bool confirmed;
  u64 payload[16];
};

struct Errands {
  static constexpr u64 capacity = 16;

  struct alignas(64) Slot {
    /// How many errands there have been, with this one. Stored last.
    u64 number;
    Errand errand;
  };

  /// Written by the host.
  alignas(128) u64 done;
  alignas(128) Slot slots[capacity];
};

/// What a thread is waiting in, or zeros outside the library's calls, and for which ranks, if it knows.
struct Stall {
  u64 call[2];
  u64 ranks;
};

/// Host memory. Apart from errands, kernels touch it only after they have waited for a while.
struct Mailbox {
  /// Written by the host: nonzero once the group has failed.
  u64 abort;
  /// Written by the host: the ranks that have closed the group.
  u64 left;
  u64 timeout_ns;
  /// Written by a kernel, after `fault`.
  u64 faulted;
  Fault fault;
  /// Written by the host ten times a second, for devices that have no clock.
  u64 clock_ns;
  Errands errands;
  /// Written with a fault: what this rank and its peer say of a halo's face.
  u64 labels[2][8];
  /// Written by threads that have long been waiting. The host takes `stalled` back.
  Stall stall;
  u64 stalled;
};

/// Who a kernel runs for.
struct Identity {
  char* arena;
  Mailbox* mailbox;
  int rank;
  int ranks;
};

/// One launch of a plan.
struct Launch {
  Identity self;
  u64 call[2];
  char* input;
  char* output;
  u64 block_bytes;
  u64 chunk_bytes;
  /// Where in each chunk this launch starts.
  u64 begin;
  /// Of one half.
  u64 scratch_bytes;
  /// Of a pre-multiplied sum: the factor's bits, unless it is an element in memory.
  u64 factor;
  const char* factor_at;
  /// With a count per rank, this is the longest piece that the scratch holds, and `rounds` is 0 if peers may
  /// write into this rank's output.
  u32 piece;
  u32 rounds;
  /// The most blocks that any launch of this group has.
  u32 counters;
};

/// After the launch come every rank's arena and, for a plan that touches peers' buffers, where each
/// peer reaches this rank's input, and then its output. With a count per rank there follow where each block
/// of this rank's output starts and the last one ends, and the same for its input.
template <int Addresses>
struct Arguments {
  Launch launch;
  char* addresses[Addresses];
};

/// A one-sided call: copy, then signal; or wait.
struct Transfer {
  /// What a block copies at a time.
  static constexpr u64 piece = 64 << 10;

  enum Action : u32 { none, set, add, wait };
  /// Which side is on another host.
  enum Far : u32 { neither, destination, source };

  Identity self;
  char* to;
  char* from;
  u64 bytes;
  u64* word;
  u64 value;
  Action action;
  Far far;
  /// For a wait: a `Compare`.
  u32 compare;
};

/// One end of a message between two ranks.
struct Message {
  /// The two words that describe the send or receive. The first is its count.
  u64 call[2];
  char* data;
  /// Where the peer reaches the data of a send that it is to fetch for itself.
  char* seen_at;
  /// The next message of the same channel, or 0.
  unsigned short next;
  unsigned char peer;
  unsigned char type;
  unsigned char element_bytes;
  bool sends;
  /// The peer is on another host.
  bool far;
};

/// Byte offsets in the memory of a rank's channels. Each lane, which is a block, has a *port* for each peer.
namespace channels {

inline constexpr u32 depth = 4;
/// The most that can be open at once.
inline constexpr int most = 2 * most_ranks;
inline constexpr int most_messages = 4096;

/// One word per lane.
inline constexpr u64 running = 0;
/// The messages that one launch has no room for.
inline constexpr u64 stash = 8ULL * most_blocks;
inline constexpr u64 ports = stash + sizeof(Message) * most_messages;

/// What the sender says of a slot that it has filled.
struct Envelope {
  /// How many slots it has filled, with this one. Stored last.
  u64 number;
  u64 count;
  u64 type;
  char* address;
};

/// Its slots follow it. All numbers count slots.
struct alignas(128) Port {
  Envelope envelopes[depth];
  /// Written by the peer: how many of this rank's it has emptied.
  u64 freed;
  alignas(128) u64 sent;
  u64 received;
};

}  // namespace channels

/// Sends and receives. Message i is `messages[i - first]`, or in the stash if it comes before `first`.
struct Exchange {
  static constexpr int capacity = 16;

  Identity self;
  u32 first;
  u32 count;
  /// So many messages, from 0, each begin a channel. With none, the launch only adds to the stash.
  u32 heads;
  u32 lanes;
  u32 slot_bytes;
  Message messages[capacity];
  /// Every rank's channels.
  char* memory[most_ranks];
};

}  // namespace peerloom::detail
