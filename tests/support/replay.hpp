#pragma once

#include <functional>
#include <memory>

#include "backend/device.hpp"
#include "peerloom/group.hpp"

namespace peerloom::test {

/// A graph on a stream of its own, as a framework would hold it.
class Replay {
 public:
  Replay(Group& group, const std::function<void(Stream)>& enqueue) : group_(&group) {
    backend::Accelerator& device = *backend::open(Backend::cuda, group.device().index()).accelerator();
    queue_ = device.create_queue();
    graph_ = device.capture(queue_->stream(), [&] { enqueue(queue_->stream()); });
  }

  Stream stream() const { return queue_->stream(); }
  void launch() const { graph_->launch(queue_->stream()); }
  void finish() const { group_->synchronize(queue_->stream()); }
  void run() const {
    launch();
    finish();
  }

 private:
  Group* group_;
  std::unique_ptr<backend::Queue> queue_;
  std::unique_ptr<backend::Graph> graph_;
};

}  // namespace peerloom::test
