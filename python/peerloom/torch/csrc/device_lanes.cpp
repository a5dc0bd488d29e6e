#include "device_lanes.hpp"

#include "tensors.hpp"

namespace peerloom::adapter {
namespace {

Job job_for(const std::vector<Parcel>& parcels) {
  const auto body = [parcels](const Context& context, const Job& /*job*/) {
    Tensors data;
    std::vector<Send> sends;
    std::vector<Receive> receives;
    for (const auto& [tensor, peer, is_sent] : parcels) {
      const View view = view_of(data.emplace_back(is_sent ? packed(tensor) : packed_room(tensor)));
      is_sent ? sends.push_back({view, peer}) : receives.push_back({view, peer});
    }
    context.group.send_receive(sends, receives, context.stream);
    for (std::size_t i = 0; i < parcels.size(); ++i) {
      if (!parcels[i].is_sent) write_back(parcels[i].tensor, data[i]);
    }
  };
  Job job{c10d::OpType::COALESCED, "peerloom:coalesced", {}, {}, body};
  if (parcels.size() == 1) {
    job.type = parcels[0].is_sent ? c10d::OpType::SEND : c10d::OpType::RECV;
    job.title = parcels[0].is_sent ? "peerloom:send" : "peerloom:recv";
  }
  for (const Parcel& parcel : parcels) job.outputs.push_back(parcel.tensor);
  return job;
}

}  // namespace

std::shared_ptr<DeviceLane> DeviceLanes::find(int peer) {
  const std::scoped_lock lock(mutex_);
  const auto found = lanes_.find(peer);
  return found == lanes_.end() ? nullptr : found->second;
}

std::shared_ptr<DeviceLane> DeviceLanes::lane(int peer, c10::Device device) {
  std::shared_ptr<DeviceLane> lane = find(peer);
  if (lane) {
    TORCH_CHECK_VALUE(lane->device() == device, "peerloom: this rank has used the process group on ",
                      lane->device(), ", so it cannot on ", device);
    return lane;
  }
  const std::scoped_lock joining(joining_);
  if (lane = find(peer); lane) return lane;
  std::unique_lock lock(mutex_);
  Membership among = membership_;
  lock.unlock();
  std::string name = "device";
  Options options{.heap = Heap::native};
  if (peer != all_ranks) {
    name = c10::str("pair/", std::min(among.rank, peer), "/", std::max(among.rank, peer));
    among.size = 2;
    among.rank = among.rank < peer ? 0 : 1;
    // A pipeline keeps several of these waiting beside its own kernels.
    options.max_blocks = 8;
  }
  lane = std::make_shared<DeviceLane>(translating([&] { return among.join(name, device, options); }), device);
  Closable::close_at_exit(lane);
  lock.lock();
  return lanes_[peer] = lane;
}

c10::intrusive_ptr<c10d::Work> DeviceLanes::move_alone(Parcel parcel) {
  const int rank = membership_.rank;
  TORCH_CHECK_VALUE(parcel.peer != rank, "peerloom: a rank sends to itself only within batch_isend_irecv");
  const auto pair = lane(parcel.peer, parcel.tensor.device());
  parcel.peer = parcel.peer < rank ? 0 : 1;
  return pair->submit(job_for({parcel}), true);
}

c10::intrusive_ptr<c10d::Work> DeviceLanes::move_together(const std::vector<Parcel>& parcels) {
  for (const Parcel& parcel : parcels) of_all(parcel.tensor.device());
  return of_all(parcels.at(0).tensor.device())->submit(job_for(parcels), true);
}

std::vector<std::shared_ptr<DeviceLane>> DeviceLanes::all() {
  const std::scoped_lock lock(mutex_);
  std::vector<std::shared_ptr<DeviceLane>> lanes;
  lanes.reserve(lanes_.size());
  for (const auto& [peer, lane] : lanes_) lanes.push_back(lane);
  return lanes;
}

void DeviceLanes::synchronize_collectives() {
  if (const auto lane = find(all_ranks)) lane->synchronize();
}

void DeviceLanes::set_timeout(std::chrono::milliseconds timeout) {
  const std::scoped_lock lock(mutex_);
  membership_.timeout = timeout;
  for (const auto& [peer, lane] : lanes_) lane->set_timeout(timeout);
}

}  // namespace peerloom::adapter
