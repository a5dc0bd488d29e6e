#pragma once

#include <span>
#include <string>

#include "kernel/digest.hpp"
#include "peerloom/source.hpp"
#include "peerloom/types.hpp"

namespace peerloom::kernel {

inline constexpr std::size_t most_source_bytes = std::size_t{64} << 20;

/// What is in include/peerloom/device/.
std::span<const Source::Header> device_headers();

/// One of Peerloom's own kernels, whose arithmetic must give the same bits as the CPU's.
Source library_source(Backend backend, std::string name, std::string text);

/// Throws an `InvalidArgument` unless the source can be handed to a compiler.
void check(const Source& source);

/// What the compiler is given: with the device headers, and with no byte order mark.
Source as_compiled(Source source);

/// Of all that the source itself holds.
Digest digest_of(const Source& source);

}  // namespace peerloom::kernel
