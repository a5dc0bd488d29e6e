#include "ops/arguments.hpp"

#include <fmt/format.h>

#include "base/names.hpp"
#include "peerloom/error.hpp"

namespace peerloom::ops {
namespace {

constexpr std::size_t most_elements = std::size_t{1} << 48;

std::uintptr_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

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

std::string_view in_place_rule(Collective collective) {
  switch (collective) {
    case Collective::gather:
    case Collective::all_gather: return "the input is this rank's own part of the output";
    case Collective::scatter:
    case Collective::reduce_scatter: return "the output is this rank's own part of the input";
    default: return "they start at the same address";
  }
}

}  // namespace

void refuse(std::string_view call, std::string_view reason) {
  throw InvalidArgument(fmt::format("{}: {}", call, reason));
}

void check_view(std::string_view call, std::string_view role, ConstView view) { check(call, role, view); }

void check_peer(std::string_view call, int peer, int ranks) {
  if (peer < 0 || peer >= ranks) refuse_with(call, "there is no rank {} in a group of size {}", peer, ranks);
}

std::size_t check_request(const Request& request, int rank, int ranks) {
  const std::string_view call = name_of(request.collective);
  const ConstView input = request.input;
  const ConstView output = request.output;
  check(call, "input", input);
  check(call, "output", output);
  if (input.type != output.type) {
    refuse_with(call, "the input is {}, but the output is {}", name_of(input.type), name_of(output.type));
  }
  if (!is_named(request.op))
    refuse_with(call, "there is no operation number {}", static_cast<int>(request.op));

  const auto inputs = static_cast<std::size_t>(input_blocks(request.collective, ranks));
  const auto outputs = static_cast<std::size_t>(output_blocks(request.collective, ranks));
  const std::size_t count = inputs == 1 ? input.count : output.count;
  if (input.count != count * inputs) {
    refuse_with(call, "with {} ranks and an output of {} elements, the input must have {}, not {}", ranks,
                count, count * inputs, input.count);
  }
  if (output.count != count * outputs) {
    refuse_with(call, "with {} ranks and an input of {} elements, the output must have {}, not {}", ranks,
                count, count * outputs, output.count);
  }

  const std::size_t block = count * size_of(input.type);
  const std::uintptr_t in = address_of(input.data);
  const std::uintptr_t out = address_of(output.data);
  const std::size_t own = static_cast<std::size_t>(rank) * block;
  if (in < out + outputs * block && out < in + inputs * block &&
      in + (inputs == 1 ? 0 : own) != out + (outputs == 1 ? 0 : own)) {
    refuse_with(call, "input and output overlap, which they may only in place, when {}",
                in_place_rule(request.collective));
  }
  return count;
}

}  // namespace peerloom::ops
