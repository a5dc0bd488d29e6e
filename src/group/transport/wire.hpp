#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace peerloom::group {

/// One rank's end of the network, as the UCX plug-in provides it. One thread may use it at a time.
///
/// It runs one send, put or get at a time, whose memory stays in use until it is no longer `busy`.
/// One to a peer whose connection is broken does nothing.
class Wire {
 public:
  using Bytes = std::span<const std::byte>;

  /// A message with no more data than this is handed over with no copy of UCX's own, over TCP. Shorter ones
  /// cost more system calls, and longer ones were slower under BBR.
  static constexpr std::size_t longest_fragment = 126 << 10;

  struct Setup {
    int ranks = 0;
    /// Use the loopback interface alone.
    bool loopback = false;
    /// Called within `progress`, with memory that lasts until it returns. It must not use the wire.
    std::function<void(Bytes header, Bytes data)> receive;
  };

  /// Memory that peers can reach by RMA for as long as this lives.
  struct Registration {
    std::shared_ptr<void> hold;
    std::string key;
  };

  /// A place in a peer's registered memory. `key` is from `unpack`.
  struct Remote {
    const void* key = nullptr;
    std::uint64_t address = 0;
  };

  Wire() = default;
  Wire(const Wire&) = delete;
  Wire& operator=(const Wire&) = delete;
  virtual ~Wire() = default;

  virtual std::string address() const = 0;
  virtual void connect(int peer, std::string_view address) = 0;
  /// Why the connection is broken, or null.
  virtual const char* fault(int peer) const = 0;
  /// Whether the hardware does RMA to that peer by itself.
  virtual bool has_native_rma(int peer) const = 0;
  virtual bool takes_cuda_memory() const = 0;

  /// Empty if the memory cannot be registered.
  virtual Registration enrol(void* data, std::size_t bytes, bool cuda) = 0;
  virtual std::shared_ptr<void> unpack(int peer, std::string_view key) = 0;

  virtual void send(int peer, Bytes header, Bytes data, bool cuda) = 0;
  /// Busy until the data is in the peer's memory.
  virtual void put(int peer, Remote to, Bytes data, bool cuda) = 0;
  virtual void get(int peer, std::span<std::byte> to, Remote from, bool cuda) = 0;
  virtual bool busy() = 0;

  /// Returns whether anything happened.
  virtual bool progress() = 0;
  /// A descriptor that turns readable when there is need of `progress`, or -1 if there is already.
  virtual int arm() = 0;
};

/// What the plug-in exports. On failure it returns null and sets `error`.
using OpenWire = Wire*(const char* release, const Wire::Setup& setup, std::string& error);
inline constexpr const char* open_wire_symbol = "peerloom_open_wire";

}  // namespace peerloom::group
