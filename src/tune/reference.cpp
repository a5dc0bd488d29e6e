#include "tune/reference.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <vector>

#include "algorithms/catalog.hpp"
#include "execute/cut.hpp"
#include "plan/collective.hpp"

namespace peerloom::tune {
namespace {

static_assert(std::endian::native == std::endian::little, "an element is the first bytes of its 64 bits");

/// The finaliser of SplitMix64.
std::uint64_t mix(std::uint64_t x) {
  x += 0x9e37'79b9'7f4a'7c15;
  x = (x ^ (x >> 30)) * 0xbf58'476d'1ce4'e5b9;
  x = (x ^ (x >> 27)) * 0x94d0'49bb'1331'11eb;
  return x ^ (x >> 31);
}

/// Masks of a type's fields. An integer has no exponent.
struct Fields {
  std::uint64_t sign;
  std::uint64_t exponent;
  std::uint64_t fraction;

  /// The bits of 1.0.
  std::uint64_t one() const { return (exponent >> 1) & exponent; }
};

Fields fields_of(DataType type) {
  const std::uint64_t sign = std::uint64_t{1} << (8 * size_of(type) - 1);
  const auto with_fraction = [&](int bits) {
    const std::uint64_t fraction = (std::uint64_t{1} << bits) - 1;
    return Fields{sign, sign - 1 - fraction, fraction};
  };
  switch (type) {
    case DataType::float64: return with_fraction(52);
    case DataType::float32: return with_fraction(23);
    case DataType::float16: return with_fraction(10);
    case DataType::bfloat16: return with_fraction(7);
    case DataType::float8_e4m3: return with_fraction(3);
    case DataType::float8_e5m2: return with_fraction(2);
    default: return {sign, 0, sign - 1};
  }
}

std::uint64_t moderate_value(const Fields& fields, std::uint64_t random) {
  // Mostly odd, or a product over many ranks would wrap to zero whatever its factors.
  if (fields.exponent == 0) return random | (mix(random) % 16 != 0 ? 1 : 0);
  // From 0.5 up to 2, of either sign.
  const std::uint64_t binade = fields.fraction + 1;
  return (random & (fields.sign | fields.fraction)) | (fields.one() - (random & binade));
}

std::uint64_t any_value(const Fields& fields, std::uint64_t random) {
  const std::uint64_t sign = random & fields.sign;
  const std::uint64_t kind = mix(random) % 64;
  if (kind == 0) return random | fields.exponent;  // NaN, quiet or signalling
  if (kind == 1) return sign | fields.exponent;    // infinity
  if (kind == 2) return ~std::uint64_t{0};
  if (kind == 3) return sign | (fields.exponent == 0 ? fields.fraction : fields.exponent - 1);  // the largest
  if (kind < 12) return sign;                       // zero, or the lowest integer
  if (kind < 20) return random & ~fields.exponent;  // subnormal
  if (kind < 28) return (random >> 8) % 16;         // like a call number or a flag
  if (kind < 44) return moderate_value(fields, random);
  return random;
}

/// Rank 0 has whole numbers below 128 and the others 1, each of either sign. So over 64 ranks every partial
/// sum and product is a whole number below 256, which even a bfloat16 holds.
/// An 8-bit float is sure to hold them only up to 8. There rank 0 stays below 3, and the ranks from 4 up take
/// turns to have anything but zero.
std::uint64_t exact_value(const Fields& fields, std::uint64_t random, int rank, std::size_t index) {
  if (fields.exponent == 0) return moderate_value(fields, random);
  const std::uint64_t binade = fields.fraction + 1;
  const std::uint64_t one = fields.one();
  if (fields.sign == 0x80) {
    const bool rests = rank >= 4 && (index + static_cast<std::size_t>(rank)) % 20 != 0;
    return (random & fields.sign) | (rests ? 0 : one + (rank == 0 ? random & binade : 0));
  }
  const std::uint64_t power = rank == 0 ? mix(random) % 7 : 0;
  const std::uint64_t whole_bits = fields.fraction & ~(fields.fraction >> power);
  return (random & (fields.sign | whole_bits)) | (one + power * binade);
}

std::uint64_t value_of(Data data, const Fields& fields, std::uint64_t random, int rank, std::size_t index) {
  if (data == Data::signs && fields.exponent != 0) return (random & fields.sign) | fields.one();
  if (data == Data::exact) return exact_value(fields, random, rank, index);
  return data == Data::any_bits ? any_value(fields, random) : moderate_value(fields, random);
}

template <std::size_t Size>
void generate(View out, std::uint64_t key, int rank, std::size_t first, Data data) {
  const Fields fields = fields_of(out.type);
  std::size_t index = first % data_period;
  for (std::size_t i = 0; i < out.count; ++i) {
    const std::uint64_t bits = value_of(data, fields, mix(key + index), rank, index);
    std::memcpy(static_cast<std::byte*>(out.data) + i * Size, &bits, Size);
    if (++index == data_period) index = 0;
  }
}

using Bytes = std::vector<std::byte>;

/// The first period of `count` elements of an input.
Bytes input_period(DataType type, std::size_t count, std::uint64_t seed, int rank, std::size_t first,
                   Data data) {
  count = std::min(count, data_period);
  Bytes bytes(count * size_of(type));
  const View out(bytes.data(), count, type);
  const std::uint64_t key = mix(mix(seed) + static_cast<std::uint64_t>(rank));
  switch (size_of(type)) {
    case 1: generate<1>(out, key, rank, first, data); break;
    case 2: generate<2>(out, key, rank, first, data); break;
    case 4: generate<4>(out, key, rank, first, data); break;
    default: generate<8>(out, key, rank, first, data); break;
  }
  return bytes;
}

/// A stretch of a rank's input, from element `first`.
struct Source {
  int rank;
  std::size_t first;
};

/// A stretch of an output, and what it must hold.
struct Requirement {
  std::size_t first;
  std::size_t count;
  std::vector<Source> sources;
  /// False for a copy, which keeps even the bits of a NaN.
  bool reduced;
};

std::vector<Source> sources_of_block(int block, std::size_t count, const Expected& call) {
  // An input has a block for each receiver, or one for all.
  const bool shared = input_blocks(call.collective, call.ranks) == 1;
  const std::size_t first = shared ? 0 : static_cast<std::size_t>(call.rank) * count;
  if (!reduces(call.collective)) return {{only_root_has_input(call.collective) ? call.root : block, first}};
  std::vector<Source> sources(static_cast<std::size_t>(call.ranks));
  for (int rank = 0; rank < call.ranks; ++rank) sources[rank] = {rank, first};
  return sources;
}

std::vector<Requirement> built_in_requirements(ConstView output, const Expected& call) {
  if (!has_output(call.collective, call.rank, call.root)) return {};
  const int blocks = output_blocks(call.collective, call.ranks);
  const std::size_t count = output.count / static_cast<std::size_t>(blocks);
  std::vector<Requirement> all;
  all.reserve(static_cast<std::size_t>(blocks));
  for (int block = 0; block < blocks; ++block) {
    all.push_back({block * count, count, sources_of_block(block, count, call), reduces(call.collective)});
  }
  return all;
}

std::vector<Requirement> custom_requirements(ConstView output, const plan::Plan& plan, int rank) {
  const auto split = static_cast<std::size_t>(plan.split);
  const std::size_t size = size_of(output.type);
  const std::size_t block = output.count / static_cast<std::size_t>(plan::output_blocks(plan));
  const std::size_t chunk = execute::chunk_bytes(block * size, split) / size;
  const auto start_of = [&](std::size_t index) { return index / split * block + index % split * chunk; };
  std::vector<Requirement> all;
  for (int index = 0; index < plan::output_chunks(plan); ++index) {
    const std::size_t within_block = index % split * chunk;
    if (within_block >= block) continue;
    std::vector<Source> sources;
    for (const plan::Chunk& input : plan::required_in(plan, {rank, plan::Buffer::output, index})) {
      sources.push_back({input.rank, start_of(input.index)});
    }
    if (sources.empty()) continue;
    all.push_back({start_of(index), std::min(chunk, block - within_block), sources, sources.size() > 1});
  }
  return all;
}

/// The first period of what a stretch of an output must hold.
Bytes output_period(DataType type, const Requirement& required, const Expected& call) {
  std::vector<Bytes> inputs;
  std::vector<const void*> sources;
  sources.reserve(required.sources.size());
  for (const auto& [rank, first] : required.sources) {
    sources.push_back(
        inputs.emplace_back(input_period(type, required.count, call.seed, rank, first, call.data)).data());
  }
  if (!required.reduced) return std::move(inputs[0]);
  Bytes result(inputs[0].size());
  reduce_in_order({result.data(), std::min(required.count, data_period), type}, sources, call.op, call.ranks,
                  call.factors);
  return result;
}

void repeat(View out, const Bytes& period) {
  for (std::size_t at = 0; at < out.bytes(); at += period.size()) {
    std::memcpy(static_cast<std::byte*>(out.data) + at, period.data(),
                std::min(period.size(), out.bytes() - at));
  }
}

std::size_t count_different(ConstView view, const Bytes& period) {
  const std::size_t size = size_of(view.type);
  std::size_t different = 0;
  for (std::size_t at = 0; at < view.bytes(); at += period.size()) {
    const std::byte* piece = static_cast<const std::byte*>(view.data) + at;
    const std::size_t bytes = std::min(period.size(), view.bytes() - at);
    if (std::memcmp(piece, period.data(), bytes) == 0) continue;
    for (std::size_t i = 0; i < bytes; i += size)
      different += std::memcmp(piece + i, &period[i], size) != 0 ? 1 : 0;
  }
  return different;
}

/// Calls `visit(stretch, period)` for each stretch of an output, with the first period of what it must hold.
template <class Void, class Visit>
void for_each_stretch(BasicView<Void> output, const Expected& call, Visit visit) {
  using Byte = std::conditional_t<std::is_const_v<Void>, const std::byte, std::byte>;
  for (const Requirement& required : call.custom != nullptr
                                         ? custom_requirements(output, *call.custom, call.rank)
                                         : built_in_requirements(output, call)) {
    Byte* const start = static_cast<Byte*>(output.data) + required.first * size_of(output.type);
    visit(BasicView<Void>(start, required.count, output.type), output_period(output.type, required, call));
  }
}

}  // namespace

bool is_floating(DataType type) { return fields_of(type).exponent != 0; }

std::uint64_t most_exact_terms(DataType type) { return 2 * (fields_of(type).fraction + 1); }

Data data_for(Collective collective, std::string_view algorithm, DataType type, Data wanted) {
  if (algorithm.empty() || !is_floating(type)) return wanted;
  return algorithms::find(collective, algorithm).rank_order ? wanted : Data::exact;
}

std::vector<Number> factors_for(DataType type, int ranks, Data data) {
  std::vector<Number> factors;
  for (int rank = 0; rank < ranks; ++rank) {
    const std::int64_t sign = rank % 3 == 1 ? 1 : -1;
    if (!is_floating(type)) {
      factors.emplace_back(sign * (3 + 2 * rank));
    } else if (data == Data::exact || data == Data::signs) {
      factors.emplace_back(sign);
    } else {
      factors.emplace_back(static_cast<double>(sign) * (0.3 + rank / 7.0));
    }
  }
  return factors;
}

void fill(View out, std::uint64_t seed, int rank, std::size_t first, Data data) {
  repeat(out, input_period(out.type, out.count, seed, rank, first, data));
}

std::size_t count_changed(ConstView input, std::uint64_t seed, int rank, std::size_t first, Data data) {
  return count_different(input, input_period(input.type, input.count, seed, rank, first, data));
}

std::size_t count_wrong(ConstView output, const Expected& expected) {
  std::size_t wrong = 0;
  for_each_stretch(output, expected, [&](ConstView stretch, const Bytes& period) {
    wrong += count_different(stretch, period);
  });
  return wrong;
}

void poison(View output, const Expected& expected) {
  for_each_stretch(output, expected, [](View stretch, Bytes period) {
    for (std::byte& byte : period) byte = ~byte;
    repeat(stretch, period);
  });
}

}  // namespace peerloom::tune
