#include "execute/device/emit.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <optional>
#include <vector>

#include "base/names.hpp"
#include "execute/crossings.hpp"
#include "execute/device/formula.hpp"
#include "execute/device/packet_order.hpp"
#include "peerloom/device/detail/layout.hpp"
#include "plan/collective.hpp"
#include "plan/origins.hpp"

namespace peerloom::execute {
namespace {

using plan::Buffer;
using plan::Chunk;
using plan::Plan;
using plan::Step;

/// What the device header can hold in registers, and in one wait or signal.
constexpr std::size_t most_sources_at_once = 8;
constexpr std::size_t most_flags_at_once = 64;

/// So few threads may each have twice the registers.
constexpr int few_threads = detail::most_threads / 2;

const char* accessor(Buffer buffer) {
  return std::array{"input", "output", "scratch", "packets"}.at(static_cast<std::size_t>(buffer));
}

bool same_shape(const Step& a, const Step& b) {
  return a.kind == b.kind && a.worker == b.worker && a.stage == b.stage && a.completes == b.completes &&
         a.distance == b.distance && a.sources.size() == b.sources.size() &&
         a.destinations.size() == b.destinations.size() && a.flags.size() == b.flags.size();
}

bool has_packets(const std::vector<Chunk>& chunks) {
  return std::ranges::count(chunks, Buffer::packets, &Chunk::buffer) != 0;
}

/// Whether two steps of `rank` name their places in the same words.
bool same_places(const Step& a, const Step& b, int rank) {
  const auto alike = [rank](const Chunk& one, const Chunk& other) {
    return one.buffer == other.buffer && (one.rank == rank) == (other.rank == rank);
  };
  return std::ranges::equal(a.sources, b.sources, alike) &&
         std::ranges::equal(a.destinations, b.destinations, alike);
}

/// The position of a reduction's one source in the caller's buffers, or -1.
int own_turn(const Step& step) {
  const auto callers = [](const Chunk& chunk) { return plan::is_callers(chunk.buffer); };
  if (std::ranges::count_if(step.sources, callers) != 1) return -1;
  return static_cast<int>(std::ranges::find_if(step.sources, callers) - step.sources.begin());
}

/// Whether two moves may run at once, even in place, with neither waiting on the other's account.
bool independent(const Plan& plan, const Step& a, const Step& b) {
  const auto clash = [&](const std::vector<Chunk>& written, const std::vector<Chunk>& used) {
    return std::ranges::any_of(written, [&](const Chunk& chunk) {
      const auto same = [&](const Chunk& other) {
        return storage_of(plan, chunk) == storage_of(plan, other);
      };
      return std::ranges::any_of(used, same);
    });
  };
  const bool receives = has_packets(a.sources) || has_packets(b.sources);
  const bool sends = has_packets(a.destinations) || has_packets(b.destinations);
  return !(receives && sends) && !clash(a.destinations, b.sources) && !clash(b.destinations, a.sources) &&
         !clash(a.destinations, b.destinations);
}

/// What a kernel serves.
enum class Form : std::uint8_t { usual, scaled, uneven };

/// Writes the steps of a set of ranks as one text; across hosts, of one rank.
/// `fits` turns false if they have none in common.
class Writer {
 public:
  Writer(const Plan& plan, Form form, std::vector<int> ranks)
      : plan_(plan), form_(form), ranks_(std::move(ranks)) {
    crossings_ = crossings_of(plan, ranks_.front());
    if (form == Form::scaled) origins_ = plan::origins(plan);
    for (const int rank : ranks_)
      fits_ = fits_ && std::ranges::equal(steps(rank), steps(ranks_.front()), same_shape);
  }

  std::optional<std::string> body(const std::string& indent) {
    std::string text;
    for (int worker = 0; fits_ && worker < plan_.workers; ++worker) {
      text += plan_.workers == 1 ? loop(worker, indent)
                                 : fmt::format("{0}if (w.index() == {1}) {{\n{2}{0}}}\n", indent, worker,
                                               loop(worker, indent + "  "));
    }
    return fits_ ? std::optional(text) : std::nullopt;
  }

 private:
  const std::vector<Step>& steps(int rank) const { return plan_.steps[static_cast<std::size_t>(rank)]; }
  const std::vector<Step>& shapes() const { return steps(ranks_.front()); }

  std::string loop(int worker, const std::string& indent) {
    // A plan with packets has a single round, and so needs no loop.
    const bool once = plan_.packet_chunks != 0;
    const std::string inner = once ? indent : indent + "    ";
    std::string text;
    int stage = -1;
    int last_stage = 0;
    for (std::size_t at = 0; at < shapes().size();) {
      const Step& step = shapes()[at];
      const std::size_t count = batch_from(at);
      if (step.worker == worker) {
        if (!once && step.stage != stage) {
          text += fmt::format("{}{}  if (w.at(t, {})) {{\n", stage < 0 ? "" : indent + "  }\n", indent,
                              step.stage);
          stage = step.stage;
          last_stage = std::max(last_stage, stage);
        }
        text += crossings_[at].kind != Crossing::Kind::none ? crossing(at, inner)
                : plan::moves_data(step)                    ? moves(at, count, inner)
                                                            : flags(at, inner);
      }
      at += count;
    }
    if (stage < 0) return text;
    return fmt::format("{0}for (u32 t = 0; w.goes_on(t, {1}); ++t) {{\n{2}{0}  }}\n{0}}}\n", indent,
                       last_stage, text);
  }

  /// How many steps from `first` on are moves that can be issued together.
  std::size_t batch_from(std::size_t first) const {
    const Step& shape = shapes()[first];
    std::size_t count = 1;
    const auto joins = [&](int rank) {
      const Step& next = steps(rank)[first + count];
      const auto batch = std::span(steps(rank)).subspan(first, count);
      return same_shape(shape, next) && same_places(batch.front(), next, rank) &&
             std::ranges::all_of(batch, [&](const Step& step) { return independent(plan_, step, next); });
    };
    const auto is_near = [&](std::size_t at) { return crossings_[at].kind == Crossing::Kind::none; };
    while (plan::moves_data(shape) && first + count < shapes().size() && is_near(first) &&
           is_near(first + count) && count < warps_ &&
           (count + 1) * shape.sources.size() <= most_sources_at_once && std::ranges::all_of(ranks_, joins)) {
      ++count;
    }
    return count;
  }

  /// One of the moves or flags that a line stands for, as one rank has it.
  struct Item {
    int rank;
    std::size_t i;
  };
  using Value = std::function<std::optional<int>(Item)>;

  const Step& step(std::size_t first, Item item) const { return steps(item.rank)[first + item.i]; }

  /// A list of `count_` items, given the text of one.
  std::string listed(const std::string& item) const {
    return count_ == 1 ? item : fmt::format("each<{}>([&](u32 i) {{ return {}; }})", count_, item);
  }

  std::string moves(std::size_t first, std::size_t count, const std::string& indent) {
    count_ = count;
    const Step& shape = shapes()[first];
    const char* verb = shape.kind == Step::Kind::copy ? "copy" : shape.completes ? "reduce" : "combine";
    const std::vector<std::string> fields = move_fields(first, indent + "     ");
    const std::string line = fmt::to_string(fmt::join(fields, ", "));
    const bool fits_line =
        indent.size() + line.size() < (count == 1 ? 80 : 50) && line.find('\n') == std::string::npos;
    const std::string next = "\n    " + indent;
    return fmt::format(
        "{}w.{}({});\n", indent, verb,
        listed(fmt::format("Move<{}, {}>{{{}}}", shape.sources.size(), shape.destinations.size(),
                           fits_line ? line : next + fmt::to_string(fmt::join(fields, "," + next)))));
  }

  std::vector<std::string> move_fields(std::size_t at, const std::string& indent) {
    // Where each rank has a source of its own at another position, that one is given apart.
    const auto turn = [&](Item item) { return own_turn(step(at, item)); };
    const auto first_turn = [&](int rank) { return turn({rank, 0}); };
    const bool apart =
        std::ranges::all_of(ranks_, [&](int rank) { return first_turn(rank) >= 0; }) &&
        std::ranges::any_of(ranks_, [&](int rank) { return first_turn(rank) != first_turn(ranks_.front()); });
    const auto list = [&](std::size_t count, const auto& text_of) {
      std::vector<std::string> texts;
      for (std::size_t n = 0; n < count; ++n) texts.push_back(text_of(static_cast<int>(n)));
      return fmt::format("{{{}}}", fmt::join(texts, count > 2 ? ",\n" + indent : ", "));
    };
    const auto others = [&](int n) {
      return source(at, [&](Item item) { return apart && turn(item) == n ? -1 : n; });
    };
    const auto destination = [&](int n) {
      return place([&](Item item) { return &step(at, item).destinations[n]; });
    };

    std::vector fields{list(shapes()[at].sources.size(), others),
                       list(shapes()[at].destinations.size(), destination), bytes(at)};
    if (apart) {
      fields.push_back(source(at, turn));
      fields.push_back(number(turn));
    }
    return fields;
  }

  /// `position_of` is -1 for a rank to which the source does not matter.
  std::string source(std::size_t at, const std::function<int(Item)>& position_of) {
    std::string text = place([&](Item item) {
      return position_of(item) < 0 ? nullptr : &step(at, item).sources[position_of(item)];
    });
    if (form_ != Form::scaled || shapes()[at].kind != Step::Kind::reduce) return text;
    return fmt::format("w.times({}, {})", text, number([&](Item item) -> std::optional<int> {
                         if (position_of(item) < 0) return std::nullopt;
                         const int origin = origins_[item.rank][at + item.i][position_of(item)];
                         return origin < 0 ? plan_.ranks() : origin;
                       }));
  }

  std::string crossing(std::size_t at, const std::string& indent) {
    count_ = 1;
    const Crossing& far = crossings_[at];
    const auto flag = [&](const plan::Flag& to) {
      return fmt::format("Flag{{{}, {}}}, {}", to.peer, to.index, far.distance);
    };
    if (far.kind == Crossing::Kind::signal) {
      std::string text;
      for (const plan::Flag& to : far.near_flags) text += fmt::format("{}w.signal({});\n", indent, flag(to));
      for (const plan::Flag& to : far.far_flags)
        text += fmt::format("{}w.signal_far({});\n", indent, flag(to));
      return text;
    }
    const Step& move = shapes()[at];
    const std::string operands =
        fmt::format("{}, {}, {}", place([&](Item) { return move.sources.data(); }),
                    place([&](Item) { return move.destinations.data(); }), bytes(at));
    if (far.kind == Crossing::Kind::get) return fmt::format("{}w.get({});\n", indent, operands);
    return fmt::format("{}w.put({}, {}{});\n", indent, operands, far.confirmed,
                       far.far_flags.empty() ? "" : ", " + flag(far.far_flags.front()));
  }

  std::string bytes(std::size_t at) {
    const auto extent = [&](int Chunk::*member) {
      return number([&](Item item) { return step(at, item).extent.*member; });
    };
    return fmt::format("w.bytes({}{})", form_ == Form::uneven ? extent(&Chunk::rank) + ", " : "",
                       extent(&Chunk::index));
  }

  std::string flags(std::size_t at, const std::string& indent) {
    const Step& shape = shapes()[at];
    std::string text;
    for (std::size_t first = 0; first < shape.flags.size(); first += count_) {
      count_ = std::min(shape.flags.size() - first, most_flags_at_once);
      const auto field = [&](int plan::Flag::*member) {
        return number([&](Item item) { return steps(item.rank)[at].flags[first + item.i].*member; });
      };
      text += fmt::format(
          "{}w.{}({}{});\n", indent, shape.kind == Step::Kind::signal ? "signal" : "wait",
          listed(fmt::format("Flag{{{}, {}}}", field(&plan::Flag::peer), field(&plan::Flag::index))),
          shape.distance == 0 ? "" : fmt::format(", {}", shape.distance));
    }
    return text;
  }

  /// `chunk_of` is null for a rank to which the place does not matter.
  std::string place(const std::function<const Chunk*(Item)>& chunk_of) {
    const Chunk* sample = nullptr;
    bool own = true;
    for (const int rank : ranks_) {
      const Chunk* chunk = chunk_of({rank, 0});
      if (chunk == nullptr) continue;
      fits_ = fits_ && (sample == nullptr || chunk->buffer == sample->buffer);
      own = own && chunk->rank == rank;
      sample = chunk;
    }
    const auto field = [&](int Chunk::*member) {
      return number([&](Item item) {
        return chunk_of(item) != nullptr ? std::optional(chunk_of(item)->*member) : std::nullopt;
      });
    };
    return fmt::format("w.{}({}{})", accessor(sample->buffer), own ? "" : field(&Chunk::rank) + ", ",
                       field(&Chunk::index));
  }

  std::string number(const Value& value_of) {
    std::vector<ByRank> values(count_, ByRank(plan_.steps.size()));
    for (std::size_t i = 0; i < count_; ++i) {
      for (const int rank : ranks_) values[i][static_cast<std::size_t>(rank)] = value_of({rank, i});
    }
    const auto formula = fit_formula(values);
    fits_ = fits_ && formula;
    return formula.value_or("");
  }

  const Plan& plan_;
  /// Each plain move of a batch takes a warp at least.
  std::size_t warps_ = static_cast<std::size_t>(threads_for(plan_) / detail::warp_threads);
  Form form_;
  std::vector<int> ranks_;
  std::vector<Crossing> crossings_;
  std::vector<std::vector<std::vector<int>>> origins_;
  /// How many moves or flags the line that is being written stands for.
  std::size_t count_ = 1;
  bool fits_ = true;
};

/// Types that only differ in arithmetic that the plan does not do share a kernel.
DataType kernel_type(const Plan& plan, DataType type) {
  if (may_reduce(plan)) return type;
  switch (size_of(type)) {
    case 1: return DataType::uint8;
    case 2: return DataType::bfloat16;
    case 4: return DataType::uint32;
    default: return DataType::uint64;
  }
}

constexpr const char* frame = R"(#include "peerloom/device/kernel.hpp"
#include "peerloom/device/detail/worker.hpp"

using namespace peerloom::detail;

struct Plan {{
  using Element = {type};
  static constexpr Op op = Op::{op};
  static constexpr int divisor = {divisor};
  static constexpr int ranks = {ranks}, workers = {workers}, split = {split};
  static constexpr int scratch_chunks = {scratch}, depth = {depth}, flags = {flags};
  static constexpr int packet_chunks = {packets};
  static constexpr int input_blocks = {input_blocks};
  static constexpr bool direct = {direct}, uneven = {uneven};
  static constexpr u64 remote = {remote:#x};
}};

PEERLOOM_KERNEL({threads})
void {name}(PEERLOOM_PARAMETER Worker<Plan>::Parameter parameter) {{
  Worker<Plan> w(parameter);
  [[maybe_unused]] const u32 rank = w.rank();
{body}  w.finish();
}}
)";

/// A plan with packets has one round and gets no loop, so its stages are put one after another.
Plan for_kernel(const Plan& given) {
  Plan plan = with_packets_by_sender(given);
  for (std::vector<Step>& steps : plan.steps) {
    if (plan.packet_chunks != 0) std::ranges::stable_sort(steps, {}, &Step::stage);
  }
  return plan;
}

/// The steps of `rank`, in a text that serves as many ranks as it can.
std::string body_of(const Plan& plan, Form form, int rank, const std::string& indent = "  ") {
  std::vector<int> ranks(plan.steps.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  if (!plan.hosts.empty()) ranks = {rank};
  auto body = Writer(plan, form, ranks).body(indent);
  if (!body && rank != plan.root) {
    std::erase(ranks, plan.root);
    body = Writer(plan, form, ranks).body(indent);
  }
  return body ? *body : Writer(plan, form, {rank}).body(indent).value_or("");
}

std::string kernel_of(const Plan& plan, int rank, Form form, DataType type, Reduce op,
                      const std::string& body) {
  using fmt::arg;
  std::uint64_t remote = 0;
  for (std::size_t peer = 0; peer < plan.hosts.size(); ++peer) {
    if (plan.hosts[peer] != plan.hosts[rank]) remote |= std::uint64_t{1} << peer;
  }
  const char* const bound = plan.packet_chunks != 0            ? "most_packet_threads"
                            : threads_for(plan) <= few_threads ? "most_threads / 2"
                                                               : "most_threads";
  const bool average = op == Reduce::average;
  return fmt::format(
      frame, arg("type", name_of(kernel_type(plan, type))),
      arg("op", form == Form::scaled ? "scaled_sum" : name_of(average ? Reduce::sum : op)),
      arg("divisor", average ? plan.ranks() : 1), arg("ranks", plan.ranks()), arg("workers", plan.workers),
      arg("split", plan.split), arg("scratch", plan.scratch_chunks), arg("depth", plan.depth),
      arg("flags", plan.flags), arg("packets", plan.packet_chunks), arg("input_blocks", input_blocks(plan)),
      arg("direct", is_direct(plan) || form == Form::uneven), arg("uneven", form == Form::uneven),
      arg("threads", bound), arg("remote", remote), arg("name", plan_kernel_name), arg("body", body));
}

}  // namespace

int threads_for(const Plan& plan) {
  constexpr int warp = detail::warp_threads;
  const int most = plan.packet_chunks != 0 ? detail::most_packet_threads : detail::most_threads;
  // One thread serves each peer's header, and each flag of a wait.
  constexpr int least = std::max<int>(detail::most_ranks, most_flags_at_once);
  // The addresses of many peers' buffers would leave a thread of a full block room for a load or two at a
  // time.
  const bool wide = plan.packet_chunks == 0 && plan.ranks() > 2 && is_direct(plan) && may_reduce(plan);
  if (plan.threads == 0) return wide ? few_threads : most;
  return std::clamp((plan.threads + warp - 1) / warp * warp, least, most);
}

std::string emit_kernel(const Plan& given, int rank, DataType type, Reduce op) {
  const Plan plan = for_kernel(given);
  return kernel_of(plan, rank, Form::usual, type, op, body_of(plan, Form::usual, rank));
}

std::string emit_scaled_kernel(const Plan& given, int rank, DataType type) {
  const Plan plan = for_kernel(given);
  return kernel_of(plan, rank, Form::scaled, type, Reduce::sum, body_of(plan, Form::scaled, rank));
}

std::string emit_uneven_kernel(const Plan& staged, const Plan& direct, int rank, DataType type) {
  return kernel_of(
      staged, rank, Form::uneven, type, Reduce::sum,
      fmt::format("  if (w.staged()) {{\n{}  }} else {{\n{}  }}\n",
                  body_of(staged, Form::uneven, rank, "    "), body_of(direct, Form::uneven, rank, "    ")));
}

}  // namespace peerloom::execute
