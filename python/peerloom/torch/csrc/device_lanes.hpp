#pragma once

#include <map>

#include "device_lane.hpp"

namespace peerloom::adapter {

/// One end of a message.
struct Parcel {
  at::Tensor tensor;
  int peer = 0;
  bool is_sent = false;
};

/// A process group's lanes on its device, each made when it is first needed: one for all ranks, and one for
/// each peer of a message that is in no batch.
class DeviceLanes {
 public:
  explicit DeviceLanes(Membership membership) : membership_(std::move(membership)) {}

  std::shared_ptr<DeviceLane> of_all(c10::Device device) { return lane(all_ranks, device); }
  c10::intrusive_ptr<c10d::Work> move_alone(Parcel parcel);
  c10::intrusive_ptr<c10d::Work> move_together(const std::vector<Parcel>& parcels);

  /// Those that there are.
  std::vector<std::shared_ptr<DeviceLane>> all();
  void synchronize_collectives();
  void set_timeout(std::chrono::milliseconds timeout);

 private:
  static constexpr int all_ranks = -1;

  std::shared_ptr<DeviceLane> lane(int peer, c10::Device device);
  std::shared_ptr<DeviceLane> find(int peer);

  /// The first is held while a lane is made, and the second only for moments.
  std::mutex joining_;
  std::mutex mutex_;
  Membership membership_;
  std::map<int, std::shared_ptr<DeviceLane>> lanes_;
};

}  // namespace peerloom::adapter
