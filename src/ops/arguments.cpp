#include "ops/arguments.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/tensor.hpp"
#include "peerloom/error.hpp"

namespace peerloom::ops {
namespace {

constexpr std::size_t most_elements = std::size_t{1} << 48;

// The checks run on every call, so the wording of each failure is kept out of their way.

template <class... Values>
[[noreturn, gnu::cold, gnu::noinline]] void refuse_with(std::string_view call,
                                                        fmt::format_string<Values&...> reason,
                                                        Values... values) {
  refuse(call, fmt::format(reason, values...));
}

inline void check(std::string_view call, std::string_view role, ConstView view) {
  if (!is_named(view.type))
    refuse_with(call, "the {} has no type number {}", role, static_cast<int>(view.type));
  if (view.count == 0) return;
  if (view.count > most_elements) refuse_with(call, "the {} cannot have {} elements", role, view.count);
  if (view.data == nullptr) refuse_with(call, "the {} is a null pointer with {} elements", role, view.count);
  if ((address_of(view.data) & (size_of(view.type) - 1)) != 0) {
    refuse_with(call, "the {} at {} is not aligned to its type, {}", role, view.data, name_of(view.type));
  }
}

inline void check_both(std::string_view call, ConstView input, ConstView output) {
  check(call, "input", input);
  check(call, "output", output);
  if (input.type != output.type) {
    refuse_with(call, "the input is {}, but the output is {}", name_of(input.type), name_of(output.type));
  }
}

[[noreturn, gnu::cold]] void refuse_overlap(const Shape& shape, bool custom) {
  if (!shape.in_place_at)
    refuse(shape.call, "input and output overlap, and this collective has no call in place");
  const std::string rule =
      shape.input_blocks == shape.output_blocks && *shape.in_place_at == 0 ? "they start at the same address"
      : custom ? fmt::format("the output starts {} blocks after the input", *shape.in_place_at)
      : shape.input_blocks == 1 ? "the input is this rank's own part of the output"
                                : "the output is this rank's own part of the input";
  refuse_with(shape.call, "input and output overlap, which they may only in place, when {}", rule);
}

void lay_out(std::string_view call, std::string_view role, ConstView view,
             std::span<const std::size_t> counts, int ranks, Starts& starts) {
  if (std::ssize(counts) != ranks)
    refuse_with(call, "the {} needs a count for each of {} ranks, but has {}", role, ranks, counts.size());
  std::size_t total = 0;
  for (std::size_t rank = 0; rank < counts.size(); ++rank) {
    if (counts[rank] > most_elements)
      refuse_with(call, "the {} cannot have {} elements for rank {}", role, counts[rank], rank);
    starts[rank] = total * size_of(view.type);
    total += counts[rank];
  }
  if (total != view.count)
    refuse_with(call, "the {} has {} elements, but its counts add up to {}", role, view.count, total);
  starts[counts.size()] = view.bytes();
}

}  // namespace

void refuse(std::string_view call, std::string_view reason) {
  throw InvalidArgument(fmt::format("{}: {}", call, reason));
}

void check_view(std::string_view call, std::string_view role, ConstView view) { check(call, role, view); }

void check_copy(ConstView to, ConstView from) {
  check_view("copy", "destination", to);
  check_view("copy", "source", from);
  if (to.bytes() != from.bytes()) {
    refuse("copy",
           fmt::format("the source has {} bytes, but the destination has {}", from.bytes(), to.bytes()));
  }
}

void check_peer(std::string_view call, int peer, int ranks) {
  if (peer < 0 || peer >= ranks) refuse_with(call, "there is no rank {} in a group of size {}", peer, ranks);
}

Buffers check_request(const Request& request, const Shape& shape) {
  const std::string_view call = shape.call;
  const std::size_t inputs = shape.input_blocks;
  const std::size_t outputs = shape.output_blocks;
  const DataType type = inputs != 0 ? request.input.type : request.output.type;
  const ConstView input = inputs != 0 ? request.input : ConstView(nullptr, 0, type);
  const View output = outputs != 0 ? request.output : View(nullptr, 0, type);
  check_both(call, input, output);
  if (!is_named(request.op))
    refuse_with(call, "there is no operation number {}", static_cast<int>(request.op));

  std::size_t count = inputs == 1 ? input.count : output.count;
  if (inputs != 1 && outputs != 1) {
    count = input.count / inputs;
    if (input.count != count * inputs)
      refuse_with(call, "the input's {} elements do not divide into {} blocks", input.count, inputs);
  }
  if (input.count != count * inputs) {
    refuse_with(call, "with {} blocks and an output of {} elements, the input must have {}, not {}", inputs,
                count, count * inputs, input.count);
  }
  if (output.count != count * outputs) {
    refuse_with(call, "with {} blocks and an input of {} elements, the output must have {}, not {}", outputs,
                input.count, count * outputs, output.count);
  }

  const bool in_place = overlap(input, output);
  const auto block = static_cast<std::ptrdiff_t>(count * size_of(type));
  if (in_place &&
      (!shape.in_place_at || address_of(input.data) + *shape.in_place_at * block != address_of(output.data)))
    refuse_overlap(shape, request.custom);
  return {input, output, count, type, in_place};
}

bool check_request(const UnevenRequest& request, int rank, int ranks, Starts& inputs, Starts& outputs) {
  const bool gathers = request.collective == Collective::all_gather;
  const std::string_view call = gathers ? "all_gather_v" : "all_to_all_v";
  check_both(call, request.input, request.output);
  lay_out(call, "output", request.output, request.output_counts, ranks, outputs);
  if (gathers) {
    inputs[0] = 0;
    inputs[1] = request.input.bytes();
  } else {
    lay_out(call, "input", request.input, request.input_counts, ranks, inputs);
  }
  const auto own = static_cast<std::size_t>(rank);
  const std::size_t given = gathers ? request.input.count : request.input_counts[own];
  if (given != request.output_counts[own]) {
    refuse_with(call, "rank {} gives itself {} elements, but expects {}", rank, given,
                request.output_counts[own]);
  }

  if (!overlap(request.input, request.output)) return false;
  if (address_of(request.input.data) != address_of(request.output.data) + (gathers ? outputs[own] : 0) ||
      (!gathers && !std::ranges::equal(request.input_counts, request.output_counts))) {
    refuse_with(call, "input and output overlap, which they may only in place, when {}",
                gathers ? "the input is this rank's own part of the output"
                        : "they start at the same address and have the same counts");
  }
  return true;
}

}  // namespace peerloom::ops
