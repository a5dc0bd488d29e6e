#include "tune/meter.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <memory>
#include <span>
#include <variant>
#include <vector>

#include "ops/collectives.hpp"
#include "peerloom/error.hpp"
#include "tune/timing.hpp"
#include "tune/workspace.hpp"

namespace peerloom::tune {
namespace {

Workspace workspace_for(const ops::Engine& engine, const Workload& workload, std::size_t bytes) {
  return {workload, bytes / workload.bytes_per_count(engine.size()), engine.rank(), engine.size()};
}

ops::Request request_for(const Workload& workload, const Workspace& workspace, std::byte* memory) {
  ops::Request request{workload.collective, workspace.input(memory), workspace.output(memory), workload.op};
  request.algorithm = workload.plan ? std::string_view(workload.plan->loaded.plan.name) : workload.algorithm;
  request.root = workload.root;
  request.custom = workload.custom() != nullptr;
  if (const std::optional<Number> factor = workspace.factor()) {
    request.scale = std::visit([](auto number) { return ops::Scale{number}; }, *factor);
  }
  return request;
}

}  // namespace

/// The measurement of one size.
class Meter::Trial final : public Probe {
 public:
  Trial(Meter& meter, const Workload& workload, std::size_t bytes, Perform perform,
        std::optional<std::uint16_t> candidate = {})
      : meter_(meter),
        engine_(meter.engine_),
        perform_(std::move(perform)),
        workspace_(workspace_for(engine_, workload, bytes)) {
    std::byte* const memory = meter.arena_.on_device();
    request_ = request_for(workload, workspace_, memory);
    request_.candidate = candidate;
    // Without graphs, what is timed is a call that returns when it is done.
    const backend::Accelerator* accelerator = engine_.device().accelerator();
    if (accelerator != nullptr && accelerator->has_graphs()) request_.stream = engine_.stream();
    row_.count = bytes / workload.bytes_per_count(engine_.size());
    row_.bytes = row_.count * workload.bytes_per_count(engine_.size());
    row_.algorithm = engine_.algorithm_for(request_);
    if (const auto* tuned = engine_.collectives().tuned_for(request_)) row_.tuned = &tuned->recipe;
  }

  Row run() {
    // An ordinary call first, which also builds the plan and loads the kernel.
    checked(Data::any_bits, [&] { perform_(request_); });
    if (request_.stream) {
      time_replays();
    } else {
      time_calls();
    }
    row_.faults = faults_of_all();
    return row_;
  }

  void warm() override {
    engine_.member().agree({.kind = group::Call::Kind::meet},
                           group::attempt(engine_.rank(), [&] { engine_.collectives().warm(request_); }));
  }

  Faults check() override {
    checked(Data::moderate, [&] { perform_(request_); });
    return faults_of_all();
  }

  double sample(double microseconds) override {
    if (request_.stream && !graph_) capture_for_samples();
    const auto take = [&] { return graph_ ? time_replay(*graph_) : time_call(); };
    // Another probe has had the caches. A turn long enough to fill a sample does not notice.
    std::vector<float> times(1);
    const double turn_us = median_of_slowest(engine_, {microseconds_of([&] { times[0] = take(); })});
    if (turn_us < microseconds) {
      times.resize(static_cast<std::size_t>(std::clamp(microseconds / turn_us, 1.0, 1000.0)));
      std::ranges::generate(times, take);
    }
    constexpr double tick_us = 0.001;
    return std::max(median_of_slowest(engine_, std::move(times)) / static_cast<double>(calls_in_turn_),
                    tick_us);
  }

 private:
  Faults faults_of_all() {
    Faults sum;
    for (const Faults& faults : gather(engine_, worst_)) {
      sum.output += faults.output;
      sum.input += faults.input;
      sum.guard += faults.guard;
    }
    return sum;
  }

  void capture_for_samples() {
    constexpr double replay_us = 3'000;
    std::size_t& calls = meter_.calls_in_probes_[row_.bytes];
    if (calls == 0) calls = calls_per_graph(replay_us);
    calls_in_turn_ = calls;
    graph_ = capture(calls);
    time_replay(*graph_);  // A graph's first replay is slow.
  }

  /// Runs `work` on fresh data and a poisoned output, and checks what it leaves.
  template <class Work>
  void checked(Data data, const Work& work) {
    const Arena& arena = meter_.arena_;
    workspace_.prepare(arena.on_host(), ++meter_.seed_, data);
    arena.upload(workspace_.bytes());
    engine_.meet();
    work();
    engine_.synchronize(request_.stream);
    // The output must be complete by now, so this does not wait for the peers.
    arena.download(workspace_.bytes());
    const Faults faults = workspace_.check(arena.on_host());
    if (faults.total() > worst_.total()) worst_ = faults;
    engine_.meet();
  }

  float time_call() {
    // An input that has not changed stays in the caches of the peers that read it, as no real one does.
    workspace_.rewrite_input(meter_.arena_.on_host());
    // On a device with no graphs, a call in place would otherwise start from the one before's result.
    if (meter_.workload_.in_place) meter_.arena_.upload(workspace_.bytes());
    meter_.line_up_.wait();
    return microseconds_of([&] { perform_(request_); });
  }

  /// Ranks that share cores may take milliseconds a call at any size, so they get about a fifth of a second.
  std::size_t most_calls_on_shared_cores() {
    constexpr double budget_us = 200'000;
    std::vector<float> times(3);
    std::ranges::generate(times, [&] { return microseconds_of([&] { time_call(); }); });
    return static_cast<std::size_t>(std::clamp(budget_us / median_of_slowest(engine_, times), 5.0, 200.0));
  }

  void time_calls() {
    constexpr std::size_t bytes_in_all = std::size_t{256} << 20;
    const std::size_t most = meter_.pinning_.all_pinned() ? 2000 : most_calls_on_shared_cores();
    row_.calls = std::clamp<std::size_t>(bytes_in_all / std::max<std::size_t>(row_.bytes, 1), 5, most);
    std::vector<float> times(row_.calls);
    checked(Data::moderate, [&] { std::ranges::generate(times, [&] { return time_call(); }); });
    // Those calls all had the same data, so one that returned its forerunner's result would have passed.
    checked(Data::moderate, [&] { time_call(); });
    row_.time_us = median_of_slowest(engine_, std::move(times));
  }

  /// Enough to hide the cost of a launch, and fewer when calls are long: by their size, or because processes
  /// take turns on one GPU.
  std::size_t calls_per_graph(double replay_us) {
    std::vector<float> times(3);
    for (float& time : times) {
      meter_.line_up_.wait();
      time = microseconds_of([&] {
        perform_(request_);
        engine_.synchronize(request_.stream);
      });
    }
    return static_cast<std::size_t>(std::clamp(replay_us / median_of_slowest(engine_, times), 2.0, 200.0));
  }

  /// No rank makes a graph while a peer's kernel runs: that may wait for the kernel, which waits for the
  /// rank.
  std::unique_ptr<backend::Graph> capture(std::size_t calls) {
    engine_.meet();
    auto graph = engine_.device().accelerator()->capture(engine_.stream(), [&] {
      for (std::size_t call = 0; call < calls; ++call) perform_(request_);
    });
    engine_.synchronize(request_.stream);
    engine_.meet();
    return graph;
  }

  float time_replay(backend::Graph& graph) {
    meter_.line_up_.wait();
    const float time = microseconds_of([&] {
      graph.launch(engine_.stream());
      engine_.device().synchronize(engine_.stream());
    });
    engine_.member().check();
    return time;
  }

  void time_replays() {
    const std::size_t calls = calls_per_graph(50'000);
    const auto timed = capture(calls);
    // In place, each call of a graph may take the one before's result as its input.
    const auto single = meter_.workload_.in_place ? capture(1) : nullptr;
    backend::Graph& checkable = single ? *single : *timed;

    checked(Data::moderate, [&] { time_replay(checkable); });
    if (single) time_replay(*timed);  // A graph's first replay is slow.
    std::vector<float> times(9);
    std::ranges::generate(times, [&] { return time_replay(*timed); });
    engine_.meet();
    checked(Data::moderate, [&] { time_replay(checkable); });
    row_.calls = calls * times.size();
    row_.time_us = median_of_slowest(engine_, std::move(times)) / static_cast<double>(calls);
  }

  Meter& meter_;
  ops::Engine& engine_;
  Perform perform_;
  Workspace workspace_;
  ops::Request request_;
  Faults worst_;
  Row row_;
  /// What `sample` replays.
  std::unique_ptr<backend::Graph> graph_;
  std::size_t calls_in_turn_ = 1;
};

Meter::Meter(ops::Engine& engine, const Workload& workload, std::size_t most_bytes)
    : engine_(engine),
      workload_(workload),
      most_bytes_(most_bytes),
      pinning_(engine),
      line_up_(engine, pinning_.all_pinned()),
      arena_(engine, workload.buffers,
             std::ranges::max(gather(engine, workspace_for(engine, workload, most_bytes).bytes()))) {
  workload_.hosts = std::ranges::max(engine.member().hosts()) + 1;
  workload_.any_order |= engine.member().settings().reduction_order == ReductionOrder::any;
  if (workload.plan) engine.add_algorithm(workload.plan->loaded);
}

Conditions Meter::conditions() const { return conditions_of(engine_, workload_, pinning_.all_pinned()); }

Row Meter::measure(std::size_t bytes) {
  return measure(bytes, [&engine = engine_](const ops::Request& request) { engine.run(request); });
}

Row Meter::measure(std::size_t bytes, const Perform& perform) {
  check_size(bytes);
  return Trial(*this, workload_, bytes, perform).run();
}

ops::Request Meter::request(std::size_t bytes) const {
  check_size(bytes);
  return request_for(workload_, workspace_for(engine_, workload_, bytes), arena_.on_device());
}

std::unique_ptr<Probe> Meter::probe(std::size_t bytes, Numbered plan) {
  check_size(bytes);
  Workload workload = workload_;
  workload.plan = nullptr;
  workload.algorithm = {};
  workload.any_order = !plan.rank_order;
  return std::make_unique<Trial>(
      *this, workload, bytes, [&engine = engine_](const ops::Request& request) { engine.run(request); },
      plan.algorithm);
}

void Meter::check_size(std::size_t bytes) const {
  if (bytes > most_bytes_) {
    throw InvalidArgument(fmt::format("cannot measure {} bytes with room for {}", bytes, most_bytes_));
  }
}

}  // namespace peerloom::tune
