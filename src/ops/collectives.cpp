#include "ops/collectives.hpp"

#include <fmt/format.h>

#include "algorithms/barrier.hpp"
#include "algorithms/catalog.hpp"
#include "base/names.hpp"
#include "ops/arguments.hpp"

namespace peerloom::ops {
namespace {

constexpr std::size_t types = Names<DataType>::all.size();
constexpr std::size_t operations = Names<Reduce>::all.size();

}  // namespace

/// Catches a second thread that enters while the first is in a call. It is no lock, and costs as little.
class Collectives::Turn {
 public:
  explicit Turn(Collectives& owner) : busy_(owner.busy_) {
    owner.member_.check();
    if (busy_.load(std::memory_order_relaxed)) {
      throw InvalidArgument("another thread is in a call of this group: give each thread a group of its own");
    }
    busy_.store(true, std::memory_order_relaxed);
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { busy_.store(false, std::memory_order_relaxed); }

 private:
  std::atomic<bool>& busy_;
};

Collectives::Collectives(group::Member& member, const group::SymmetricHeap& heap, execute::Executor& executor)
    : member_(member),
      heap_(heap),
      executor_(executor),
      on_device_(member.settings().backend != Backend::cpu),
      selection_(member.settings().backend, member.size(), member.crowded()),
      routines_(algorithms::catalog().size() * types * operations) {}

inline execute::Work Collectives::resolve(const Request& request) const {
  const std::size_t count = check_request(request, member_.rank(), member_.size());
  execute::Work work{.call = {.count = count,
                              .kind = group::Call::Kind::collective,
                              .collective = request.collective,
                              .type = request.input.type,
                              .op = reduces(request.collective) ? request.op : Reduce::sum},
                     .input = static_cast<std::byte*>(const_cast<void*>(request.input.data)),
                     .output = static_cast<std::byte*>(request.output.data),
                     .block_bytes = count * size_of(request.input.type),
                     .stream = request.stream};
  const auto locate = [&] {
    work.input_at = heap_.find(request.input.data, request.input.bytes());
    if (work.input_at) work.output_at = heap_.find(request.output.data, request.output.bytes());
    if (!work.output_at) work.input_at = {};
    return static_cast<bool>(work.output_at);
  };

  if (request.algorithm.empty()) [[likely]] {
    const Selection::Choice choice = selection_.choose(request.collective, work.block_bytes);
    work.call.algorithm = choice.symmetric != choice.plain && locate() ? choice.symmetric : choice.plain;
    return work;
  }
  work.call.algorithm = algorithm_number(request.collective, request.algorithm);
  const algorithms::Algorithm& named = algorithms::catalog()[work.call.algorithm];
  if (named.needs_symmetric && !locate() && count != 0) {
    refuse(
        name_of(request.collective),
        fmt::format("{} needs both the input and the output in this group's symmetric memory", named.name));
  }
  return work;
}

std::string_view Collectives::algorithm_for(const Request& request) const {
  return algorithms::catalog()[resolve(request).call.algorithm].name;
}

std::unique_ptr<execute::Routine> Collectives::prepare(const group::Call& call) {
  const algorithms::Algorithm& algorithm = algorithms::catalog()[call.algorithm];
  log(member_.settings().log, LogLevel::debug, member_.rank(),
      fmt::format("preparing {} for {}", algorithm.name, describe(call)));
  return executor_.prepare(algorithm.build(member_.size()), call);
}

void Collectives::run(const Request& request) {
  const Turn turn(*this);
  const execute::Work work = resolve(request);
  if (on_device_ && work.block_bytes != 0) {
    if (!work.input_at) executor_.check_reach("input", work.input, work.stream);
    if (!work.output_at && work.output != work.input)
      executor_.check_reach("output", work.output, work.stream);
  }
  const group::Call& call = work.call;
  auto& routine = routines_[(call.algorithm * types + static_cast<std::size_t>(call.type)) * operations +
                            static_cast<std::size_t>(call.op)];
  if (!routine) [[unlikely]] {
    routine = prepare(call);
  }
  routine->run(work);
}

void Collectives::barrier(std::optional<Stream> stream) {
  const Turn turn(*this);
  const group::Call call{.kind = group::Call::Kind::barrier};
  if (!barrier_) barrier_ = executor_.prepare(algorithms::barrier(member_.size()), call);
  barrier_->run({.call = call, .stream = stream});
}

}  // namespace peerloom::ops
