#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "peerloom/export.hpp"
#include "peerloom/halo_options.hpp"

namespace peerloom {

class Group;

/// Fills the padding of tensors that are split over a grid of ranks with their neighbours' edges.
///
/// All ranks make the same calls on it in the same order, but a call waits only for neighbours. Those whose
/// faces differ get a `Mismatch`. With a stream a call is enqueued; without, it returns when it is done.
/// It counts as a call of the group, which one thread at a time may use.
class PEERLOOM_API Halo {
 public:
  /// Collective. The grid has 1 to 3 axes, and a place for each rank of the group.
  Halo(Group& group, const std::vector<HaloAxis>& grid, const HaloOptions& options = {});
  Halo(Halo&& other) noexcept;
  Halo& operator=(Halo&& other) noexcept;
  /// Waits for nothing, and may come after the group has closed. No graph of its calls may run afterwards.
  ~Halo();

  /// This rank's place along each axis of the grid.
  std::vector<int> position() const;

  void exchange(std::span<const Tensor> padded, std::optional<Stream> stream = {});
  void exchange(const Tensor& padded, std::optional<Stream> stream = {}) { exchange({&padded, 1}, stream); }
  /// Faces only, with one `Edges` for each axis of the grid.
  void exchange_edges(std::span<const Edges> edges, std::optional<Stream> stream = {});
  void exchange_edges(const Edges& edges, std::optional<Stream> stream = {}) {
    exchange_edges({&edges, 1}, stream);
  }

  /// The transpose of `exchange`, for gradients: adds each halo to the elements that it was filled from, in a
  /// fixed order, and clears it.
  void adjoint(std::span<const Tensor> padded, std::optional<Stream> stream = {});
  void adjoint(const Tensor& padded, std::optional<Stream> stream = {}) { adjoint({&padded, 1}, stream); }

  /// Begins an `exchange`, and waits for no neighbour to begin. Until `finish`, the halos are not to be
  /// touched, and the edges that fill others' are only to be read.
  void start(std::span<const Tensor> padded, std::optional<Stream> stream = {});
  void start(const Tensor& padded, std::optional<Stream> stream = {}) { start({&padded, 1}, stream); }
  void start_edges(std::span<const Edges> edges, std::optional<Stream> stream = {});
  void start_edges(const Edges& edges, std::optional<Stream> stream = {}) {
    start_edges({&edges, 1}, stream);
  }
  void finish(std::optional<Stream> stream = {});

 private:
  friend struct Internals;
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace peerloom
