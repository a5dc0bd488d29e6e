#pragma once

// What the layer needs of a device beyond Peerloom's API. On the CPU backend, streams mean nothing.

#include <cstddef>
#include <memory>

#include "peerloom/device.hpp"

namespace peerloom::nccl {

/// `PEERLOOM_BACKEND`, with cuda for its default.
Backend chosen_backend();
/// The one that `cudaSetDevice` has chosen on this thread.
Device current_device();

/// Makes later work on `stream` wait for what `other` holds now.
void follow(const Device& device, Stream stream, Stream other);
/// Waits for all streams, graphs included.
void synchronize(const Device& device);
/// A copy that is made on `stream`, and freed on it.
std::shared_ptr<void> copy_of(const Device& device, const void* data, std::size_t bytes, Stream stream);

}  // namespace peerloom::nccl
