#include "backend.hpp"

#include <ATen/Context.h>
#include <ATen/DeviceAccelerator.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "collectives.hpp"
#include "device_lanes.hpp"
#include "host_lane.hpp"
#include "mailroom.hpp"

namespace peerloom::adapter {
namespace {

using WorkPointer = c10::intrusive_ptr<c10d::Work>;
using Lists = Collectives::Lists;

template <class Item>
const Item& only(const char* call, const std::vector<Item>& list) {
  TORCH_CHECK_VALUE(list.size() == 1, "peerloom: ", call,
                    " takes one tensor, or one list of them, from a rank, not ", list.size());
  return list[0];
}

/// The work of a batch.
class JointWork final : public c10d::Work {
 public:
  JointWork(int rank, std::vector<WorkPointer> parts)
      : Work(rank, c10d::OpType::COALESCED), parts_(std::move(parts)) {}

  bool isCompleted() override { return std::ranges::all_of(parts_, &Work::isCompleted); }
  bool isSuccess() const override { return std::ranges::all_of(parts_, &Work::isSuccess); }
  bool wait(std::chrono::milliseconds timeout) override {
    for (const WorkPointer& part : parts_) part->wait(timeout);
    return true;
  }

 private:
  std::vector<WorkPointer> parts_;
};

class TorchBackend final : public c10d::Backend {
 public:
  explicit TorchBackend(const Membership& membership)
      : Backend(membership.rank, membership.size),
        calls_(rank_, size_),
        devices_(membership),
        options_(c10::make_intrusive<Options>("peerloom", membership.timeout)) {
    Group group = membership.join("host", c10::kCPU);
    mailroom_ = std::make_shared<Mailroom>(group.split(0).value());
    host_ = std::make_shared<HostLane>(std::move(group));
    Closable::close_at_exit(mailroom_);
    Closable::close_at_exit(host_);
    init();
  }
  TorchBackend(const TorchBackend&) = delete;
  TorchBackend& operator=(const TorchBackend&) = delete;
  ~TorchBackend() override { close(); }

  const std::string getBackendName() const override { return "peerloom"; }
  c10::intrusive_ptr<Options> getBackendOptions() override { return options_; }
  void setSequenceNumberForGroup() override {}
  std::uint64_t getSequenceNumberForGroup() override { return sequence_; }

  // Collectives

  WorkPointer allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) override {
    only("all_reduce", tensors);
    return submit(calls_.all_reduce(tensors, options.reduceOp), options);
  }
  WorkPointer allreduce_sparse(Tensors& tensors, const c10d::AllreduceOptions& options) override {
    return allreduce(tensors, options);
  }
  WorkPointer allreduce_coalesced(Tensors& tensors, const c10d::AllreduceCoalescedOptions& options) override {
    return submit(calls_.all_reduce(tensors, options.reduceOp), options);
  }
  WorkPointer reduce(Tensors& tensors, const c10d::ReduceOptions& options) override {
    return submit(calls_.reduce(only("reduce", tensors), options.reduceOp, options.rootRank), options);
  }
  WorkPointer reduce_scatter(Tensors& outputs, Lists& inputs,
                             const c10d::ReduceScatterOptions& options) override {
    return submit(calls_.reduce_scatter_list(only("reduce_scatter", outputs), only("reduce_scatter", inputs),
                                             options.reduceOp),
                  options);
  }
  WorkPointer _reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                                   const c10d::ReduceScatterOptions& options) override {
    return submit(calls_.reduce_scatter({output}, {input}, options.reduceOp), options);
  }
  WorkPointer reduce_scatter_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                              const c10d::ReduceScatterOptions& options) override {
    return submit(calls_.reduce_scatter(outputs, inputs, options.reduceOp), options);
  }
  WorkPointer broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) override {
    return submit(calls_.broadcast(only("broadcast", tensors), options.rootRank), options);
  }
  WorkPointer allgather(Lists& outputs, Tensors& inputs, const c10d::AllgatherOptions& options) override {
    Lists by_rank;
    for (const at::Tensor& output : only("all_gather", outputs)) by_rank.push_back({output});
    return submit(calls_.all_gather_lists(by_rank, {only("all_gather", inputs)}), options);
  }
  WorkPointer allgather_coalesced(Lists& outputs, Tensors& inputs,
                                  const c10d::AllgatherOptions& options) override {
    return submit(calls_.all_gather_lists(outputs, inputs), options);
  }
  WorkPointer _allgather_base(at::Tensor& output, at::Tensor& input,
                              const c10d::AllgatherOptions& options) override {
    return submit(calls_.all_gather({output}, {input}), options);
  }
  WorkPointer allgather_into_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                              const c10d::AllgatherOptions& options) override {
    return submit(calls_.all_gather(outputs, inputs), options);
  }
  WorkPointer gather(Lists& outputs, Tensors& inputs, const c10d::GatherOptions& options) override {
    return submit(calls_.gather(outputs.empty() ? Tensors() : only("gather", outputs), only("gather", inputs),
                                options.rootRank),
                  options);
  }
  WorkPointer scatter(Tensors& outputs, Lists& inputs, const c10d::ScatterOptions& options) override {
    return submit(calls_.scatter(only("scatter", outputs),
                                 inputs.empty() ? Tensors() : only("scatter", inputs), options.rootRank),
                  options);
  }
  WorkPointer alltoall_base(at::Tensor& output, at::Tensor& input, std::vector<std::int64_t>& output_splits,
                            std::vector<std::int64_t>& input_splits,
                            const c10d::AllToAllOptions& options) override {
    return submit(calls_.all_to_all(output, input, output_splits, input_splits), options);
  }
  WorkPointer alltoall(Tensors& outputs, Tensors& inputs, const c10d::AllToAllOptions& options) override {
    return submit(calls_.all_to_all_lists(outputs, inputs), options);
  }

  /// It is among the hosts, each of which first waits for its device's collective calls.
  WorkPointer barrier(const c10d::BarrierOptions& options) override {
    devices_.synchronize_collectives();
    ++sequence_;
    const auto meet = [](const Context& context, const Job& /*job*/) { context.group.barrier(); };
    return noted(host_->submit({c10d::OpType::BARRIER, "peerloom:barrier", {}, {}, meet}, options.asyncOp,
                               options.timeout));
  }
  /// Every barrier names the ranks that are missing.
  void monitoredBarrier(const c10d::BarrierOptions& options, bool /*wait_all_ranks*/) override {
    c10d::BarrierOptions blocking = options;
    blocking.asyncOp = false;
    blocking.timeout = options.timeout.count() == 0 ? std::chrono::milliseconds(1) : options.timeout;
    barrier(blocking);
  }

  // Messages

  WorkPointer send(Tensors& tensors, int peer, int tag) override {
    return move({only("send", tensors), calls_.checked_rank("send", peer), true}, tag);
  }
  WorkPointer recv(Tensors& tensors, int peer, int tag) override {
    return move({only("recv", tensors), calls_.checked_rank("recv", peer), false}, tag);
  }
  WorkPointer recvAnysource(Tensors& tensors, int tag) override {
    TORCH_CHECK_VALUE(only("recv", tensors).is_cpu(),
                      "peerloom: only a CPU tensor can be received from any source");
    return move({tensors[0], Mailroom::any_source, false}, tag);
  }

  /// Only a device needs batches. A script for Gloo expects batch_isend_irecv to give a work for each
  /// message.
  bool supportsCoalescing() const override {
    const auto accelerator = at::getAccelerator(false);
    if (!accelerator) return false;
    const at::AcceleratorHooksInterface& hooks =
        at::globalContext().getAcceleratorHooksInterface(accelerator);
    for (c10::DeviceIndex index = 0; index < hooks.deviceCount(); ++index) {
      if (hooks.hasPrimaryContext(index)) return true;
    }
    return false;
  }
  void startCoalescing() override { batch_.emplace(); }
  WorkPointer endCoalescing() override {
    TORCH_CHECK(batch_, "peerloom: no batch has been started");
    Batch batch = *std::exchange(batch_, std::nullopt);
    if (!batch.parcels.empty()) batch.works.push_back(devices_.move_together(batch.parcels));
    if (batch.works.size() == 1) return batch.works[0];
    return c10::make_intrusive<JointWork>(rank_, std::move(batch.works));
  }

  // Failure

  void setTimeout(std::chrono::milliseconds timeout) override {
    translating([&] {
      host_->set_timeout(timeout);
      mailroom_->set_timeout(timeout);
      devices_.set_timeout(timeout);
    });
    options_->timeout = timeout;
  }
  c10d::ErrorType getError() override {
    const bool failed =
        host_->has_failed() || mailroom_->has_failed() ||
        std::ranges::any_of(devices_.all(), [](const auto& lane) { return lane->failure() != nullptr; });
    return failed ? c10d::ErrorType::COMM_ERROR : c10d::ErrorType::SUCCESS;
  }
  void abort() override {
    constexpr std::string_view reason = "its process group was aborted";
    for (const auto& lane : devices_.all()) lane->abort(reason);
    host_->abort(reason);
    without_gil([&] { mailroom_->abort(reason); });
  }
  void shutdown() override { close(); }

 private:
  struct Batch {
    std::vector<Parcel> parcels;
    std::vector<WorkPointer> works;
  };

  template <class CallOptions>
  WorkPointer submit(Job job, const CallOptions& options) {
    const c10::Device device = (job.outputs.empty() ? job.inputs : job.outputs)[0].device();
    for (const at::Tensor& tensor : job.outputs)
      TORCH_CHECK_VALUE(tensor.device() == device, "peerloom: one call has tensors on ", device, " and on ",
                        tensor.device());
    ++sequence_;
    if (device.is_cpu()) return noted(host_->submit(std::move(job), options.asyncOp, options.timeout));
    return noted(devices_.of_all(device)->submit(job, options.asyncOp));
  }

  WorkPointer move(Parcel parcel, int tag) {
    const auto& [tensor, peer, is_sent] = parcel;
    TORCH_CHECK_VALUE(tensor.layout() == at::kStrided, "peerloom: a message takes only a dense tensor");
    ++sequence_;
    if (tensor.is_cpu())
      return noted(is_sent ? mailroom_->send(tensor, peer, tag) : mailroom_->receive(tensor, peer, tag));
    if (!batch_) return devices_.move_alone(std::move(parcel));
    batch_->parcels.push_back(std::move(parcel));
    return c10::make_intrusive<JointWork>(rank_, std::vector<WorkPointer>());
  }

  WorkPointer noted(WorkPointer work) {
    if (batch_) batch_->works.push_back(work);
    return work;
  }

  void close() {
    if (::getpid() != process_) return;
    without_gil([&] {
      for (const auto& lane : devices_.all()) lane->close();
      host_->close();
      mailroom_->close();
    });
  }

  Collectives calls_;
  DeviceLanes devices_;
  std::shared_ptr<HostLane> host_;
  std::shared_ptr<Mailroom> mailroom_;
  c10::intrusive_ptr<Options> options_;
  std::atomic<std::uint64_t> sequence_ = 0;
  std::optional<Batch> batch_;
  /// A forked child leaves the groups alone.
  pid_t process_ = ::getpid();
};

}  // namespace

c10::intrusive_ptr<c10d::Backend> make_backend(const Membership& membership) {
  return translating([&] { return c10::make_intrusive<TorchBackend>(membership); });
}

}  // namespace peerloom::adapter
