#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

/// The part of PMIx's ABI that Peerloom uses, declared here so that it builds without the library.
/// Where pmix.h is present, a test holds these values, layouts and signatures against it.
namespace peerloom::group::pmix {

using Status = int;

inline constexpr Status success = 0;
inline constexpr Status done_at_once = -157;
inline constexpr std::uint8_t scope_global = 3;
inline constexpr std::uint16_t type_bool = 1;
inline constexpr std::uint16_t type_bytes = 27;
inline constexpr const char* collect_data = "pmix.collect";

struct Process {
  std::array<char, 256> job{};
  std::uint32_t rank = 0;
};

struct Value {
  struct Bytes {
    char* data;
    std::size_t size;
  };

  std::uint16_t type = 0;
  union {
    std::array<std::uint64_t, 3> room{};
    bool flag;
    Bytes bytes;
  };
};

struct Info {
  std::array<char, 512> key{};
  std::uint32_t flags = 0;
  Value value;
};

using Init = Status(Process* self, Info* info, std::size_t infos);
using Finalize = Status(const Info* info, std::size_t infos);
using Put = Status(std::uint8_t scope, const char* key, Value* value);
using Commit = Status();
using FenceLater = Status(const Process* processes, std::size_t count, const Info* info, std::size_t infos,
                          void (*done)(Status, void*), void* context);
using Get = Status(const Process* owner, const char* key, const Info* info, std::size_t infos, Value** value);
using GetLater = Status(const Process* owner, const char* key, const Info* info, std::size_t infos,
                        void (*done)(Status, Value*, void*), void* context);
using ErrorString = const char*(Status status);

}  // namespace peerloom::group::pmix
