// The entry points that move data.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/collective.hpp"
#include "base/names.hpp"
#include "batch.hpp"

namespace peerloom::nccl {
namespace {

DataType type_of(Type type) {
  using enum DataType;
  static constexpr std::array types{int8,    uint8,   int32,   uint32,   int64,       uint64,
                                    float16, float32, float64, bfloat16, float8_e4m3, float8_e5m2};
  if (static_cast<std::size_t>(type) >= types.size())
    throw InvalidArgument(fmt::format("there is no data type {}", static_cast<int>(type)));
  return types[static_cast<std::size_t>(type)];
}

std::optional<ScaledSum>& made_op(const Communicator::Use& comm, Op op) {
  const auto index = static_cast<std::size_t>(op) - static_cast<std::size_t>(Op::first_made);
  if (index >= comm->scaled_sums.size() || !comm->scaled_sums[index])
    throw InvalidArgument(
        fmt::format("this communicator has made no reduction operation {}", static_cast<int>(op)));
  return comm->scaled_sums[index];
}

void set_op(CollectiveCall& call, const Communicator::Use& comm, Op op) {
  static constexpr std::array ops{Reduce::sum, Reduce::product, Reduce::max, Reduce::min, Reduce::average};
  if (static_cast<std::size_t>(op) < ops.size()) {
    call.op = ops[static_cast<std::size_t>(op)];
    return;
  }
  const ScaledSum& sum = *made_op(comm, op);
  if (sum.type != call.input.type)
    throw InvalidArgument(fmt::format("the operation was made for {}, but the call is of {}",
                                      name_of(sum.type), name_of(call.input.type)));
  call.options.factor = sum.factor;
}

/// What every collective entry point is given. `count` is that of one block.
struct Given {
  const void* input;
  void* output;
  std::size_t count;
  Type type;
  Comm comm;
  void* stream;
  const CallConfig* config = nullptr;
  int root = 0;
  Op op = Op::sum;
};

void check(const CallConfig& config) {
  if (config.magic != config_magic)
    throw InvalidArgument("the configuration was not initialised with NCCL_COLLCONFIG_INITIALIZER");
  if (config.size >= sizeof config && config.launched_event != nullptr)
    throw Refusal(Result::invalid_usage, "Peerloom does not support launchCompletionEvent");
}

Result call(const char* name, Collective collective, const Given& given) {
  return batchable(name, [&](Batch* batch) {
    const Communicator::Use comm(given.comm);
    if (given.config != nullptr) check(*given.config);
    if (given.count > std::size_t{1} << 48)
      throw InvalidArgument(fmt::format("no buffer has {} elements", given.count));
    const DataType type = type_of(given.type);
    CollectiveCall made;
    made.collective = collective;
    made.input = {given.input, given.count * input_blocks(collective, comm->size()), type};
    made.output = {given.output, given.count * output_blocks(collective, comm->size()), type};
    made.root = given.root;
    if (comm->has_streams()) made.options.stream = Stream{given.stream};
    set_op(made, comm, given.op);
    if (batch == nullptr) return comm->group().run(made);
    std::ignore = comm->group().is_prepared(made);  // For its checks.
    batch->add(given.comm, made);
  });
}

Result move(const char* name, void* data, std::size_t count, Type type, int peer, Comm comm, void* stream,
            bool is_sent) {
  return batchable(name, [&](Batch* batch) {
    const Message message{{data, count, type_of(type)}, peer, is_sent, {stream}};
    const Communicator::Use use(comm);
    if (peer < 0 || peer >= use->size())
      throw InvalidArgument(fmt::format("there is no rank {} among {}", peer, use->size()));
    if (count > std::size_t{1} << 48) throw InvalidArgument(fmt::format("no buffer has {} elements", count));
    if (count != 0) given(static_cast<std::byte*>(data), "the buffer");
    if (batch != nullptr) return batch->add(comm, message);
    const std::optional<Stream> on = use->has_streams() ? std::optional(message.stream) : std::nullopt;
    is_sent ? use->group().send(message.data, peer, on) : use->group().receive(message.data, peer, on);
  });
}

template <class T>
T read(const void* element) {
  T value;
  std::memcpy(&value, element, sizeof value);
  return value;
}

/// Of a float with fewer bits than float32.
double decode(unsigned bits, int exponent_bits, int fraction_bits, bool has_infinity) {
  const unsigned fraction = bits & ((1U << fraction_bits) - 1);
  const unsigned top = (1U << exponent_bits) - 1;
  const unsigned exponent = bits >> fraction_bits & top;
  const int scale = static_cast<int>(std::max(exponent, 1U)) - static_cast<int>(top / 2) - fraction_bits;
  double magnitude = std::ldexp(exponent == 0 ? fraction : fraction | 1U << fraction_bits, scale);
  if (exponent == top && has_infinity && fraction == 0) magnitude = std::numeric_limits<double>::infinity();
  if (exponent == top && (has_infinity ? fraction != 0 : fraction == (1U << fraction_bits) - 1))
    magnitude = std::nan("");
  return (bits >> (exponent_bits + fraction_bits)) != 0 ? -magnitude : magnitude;
}

Factor value_at(const void* element, DataType type) {
  switch (type) {
    case DataType::float64: return read<double>(element);
    case DataType::float32: return read<float>(element);
    case DataType::float16: return decode(read<std::uint16_t>(element), 5, 10, true);
    case DataType::bfloat16: return decode(read<std::uint16_t>(element), 8, 7, true);
    case DataType::float8_e4m3: return decode(read<std::uint8_t>(element), 4, 3, false);
    case DataType::float8_e5m2: return decode(read<std::uint8_t>(element), 5, 2, true);
    case DataType::int8: return read<std::int8_t>(element);
    case DataType::uint8: return read<std::uint8_t>(element);
    case DataType::int32: return read<std::int32_t>(element);
    case DataType::uint32: return read<std::uint32_t>(element);
    case DataType::int64: return read<std::int64_t>(element);
    case DataType::uint64: break;
  }
  return read<std::uint64_t>(element);
}

}  // namespace

Result ncclRedOpCreatePreMulSum(Op* op, const void* factor, Type type, Residence residence, Comm comm) {
  return guarded(__func__, [&] {
    const Communicator::Use use(comm);
    Op& made = given(op, "the place for the operation");
    given(static_cast<const std::byte*>(factor), "the scalar");
    if (residence != Residence::device && residence != Residence::host)
      throw InvalidArgument(fmt::format("there is no scalar residence {}", static_cast<int>(residence)));
    const ScaledSum sum{residence == Residence::device ? Factor::at(factor) : value_at(factor, type_of(type)),
                        type_of(type)};
    auto& sums = use->scaled_sums;
    const auto index = static_cast<std::size_t>(
        std::ranges::find(sums, false, &std::optional<ScaledSum>::has_value) - sums.begin());
    (index == sums.size() ? sums.emplace_back() : sums[index]) = sum;
    made = static_cast<Op>(static_cast<std::size_t>(Op::first_made) + index);
  });
}

Result ncclRedOpDestroy(Op op, Comm comm) {
  return guarded(__func__, [&] { made_op(Communicator::Use(comm), op).reset(); });
}

Result ncclSend(const void* data, std::size_t count, Type type, int peer, Comm comm, void* stream) {
  return move(__func__, const_cast<void*>(data), count, type, peer, comm, stream, true);
}

Result ncclRecv(void* data, std::size_t count, Type type, int peer, Comm comm, void* stream) {
  return move(__func__, data, count, type, peer, comm, stream, false);
}

Result ncclBcast(void* data, std::size_t count, Type type, int root, Comm comm, void* stream) {
  return call(__func__, Collective::broadcast, {data, data, count, type, comm, stream, nullptr, root});
}

Result ncclAllReduce(const void* input, void* output, std::size_t count, Type type, Op op, Comm comm,
                     void* stream) {
  return call(__func__, Collective::all_reduce, {input, output, count, type, comm, stream, nullptr, 0, op});
}

Result ncclAllReduceConfig(const void* input, void* output, std::size_t count, Type type, Op op, Comm comm,
                           void* stream, const CallConfig* config) {
  return call(__func__, Collective::all_reduce, {input, output, count, type, comm, stream, config, 0, op});
}

Result ncclReduceScatter(const void* input, void* output, std::size_t count, Type type, Op op, Comm comm,
                         void* stream) {
  return call(__func__, Collective::reduce_scatter,
              {input, output, count, type, comm, stream, nullptr, 0, op});
}

Result ncclReduceScatterConfig(const void* input, void* output, std::size_t count, Type type, Op op,
                               Comm comm, void* stream, const CallConfig* config) {
  return call(__func__, Collective::reduce_scatter,
              {input, output, count, type, comm, stream, config, 0, op});
}

Result ncclReduce(const void* input, void* output, std::size_t count, Type type, Op op, int root, Comm comm,
                  void* stream) {
  return call(__func__, Collective::reduce, {input, output, count, type, comm, stream, nullptr, root, op});
}

Result ncclReduceConfig(const void* input, void* output, std::size_t count, Type type, Op op, int root,
                        Comm comm, void* stream, const CallConfig* config) {
  return call(__func__, Collective::reduce, {input, output, count, type, comm, stream, config, root, op});
}

Result ncclAllGather(const void* input, void* output, std::size_t count, Type type, Comm comm, void* stream) {
  return call(__func__, Collective::all_gather, {input, output, count, type, comm, stream});
}

Result ncclAllGatherConfig(const void* input, void* output, std::size_t count, Type type, Comm comm,
                           void* stream, const CallConfig* config) {
  return call(__func__, Collective::all_gather, {input, output, count, type, comm, stream, config});
}

Result ncclAlltoAll(const void* input, void* output, std::size_t count, Type type, Comm comm, void* stream) {
  return call(__func__, Collective::all_to_all, {input, output, count, type, comm, stream});
}

Result ncclAlltoAllConfig(const void* input, void* output, std::size_t count, Type type, Comm comm,
                          void* stream, const CallConfig* config) {
  return call(__func__, Collective::all_to_all, {input, output, count, type, comm, stream, config});
}

Result ncclBroadcast(const void* input, void* output, std::size_t count, Type type, int root, Comm comm,
                     void* stream) {
  return call(__func__, Collective::broadcast, {input, output, count, type, comm, stream, nullptr, root});
}

Result ncclBroadcastConfig(const void* input, void* output, std::size_t count, Type type, int root, Comm comm,
                           void* stream, const CallConfig* config) {
  return call(__func__, Collective::broadcast, {input, output, count, type, comm, stream, config, root});
}

Result ncclGather(const void* input, void* output, std::size_t count, Type type, int root, Comm comm,
                  void* stream) {
  return call(__func__, Collective::gather, {input, output, count, type, comm, stream, nullptr, root});
}

Result ncclGatherConfig(const void* input, void* output, std::size_t count, Type type, int root, Comm comm,
                        void* stream, const CallConfig* config) {
  return call(__func__, Collective::gather, {input, output, count, type, comm, stream, config, root});
}

Result ncclScatter(const void* input, void* output, std::size_t count, Type type, int root, Comm comm,
                   void* stream) {
  return call(__func__, Collective::scatter, {input, output, count, type, comm, stream, nullptr, root});
}

Result ncclScatterConfig(const void* input, void* output, std::size_t count, Type type, int root, Comm comm,
                         void* stream, const CallConfig* config) {
  return call(__func__, Collective::scatter, {input, output, count, type, comm, stream, config, root});
}

}  // namespace peerloom::nccl
