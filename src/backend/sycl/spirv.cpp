#include "backend/sycl/spirv.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <map>
#include <set>
#include <stdexcept>

#include "base/arithmetic.hpp"
#include "peerloom/error.hpp"

namespace peerloom::backend::sycl {
namespace {

using Word = std::uint32_t;
using Words = std::vector<Word>;
using Kind = Parameter::Kind;

// From the SPIR-V specification.
constexpr Word magic = 0x07230203;
constexpr std::size_t header_words = 5;
constexpr Word packed_decoration = 10;
constexpr Word workgroup_storage = 4;
constexpr Word function_storage = 7;
enum Opcode : Word {
  entry_point = 15,
  type_int = 21,
  type_float = 22,
  type_vector = 23,
  type_array = 28,
  type_struct = 30,
  type_pointer = 32,
  type_function = 33,
  type_forward_pointer = 39,
  constant = 43,
  function = 54,
  decorate = 71,
};

struct Type {
  std::size_t bytes = 0;
  std::size_t alignment = 1;
  /// As a kernel's parameter.
  std::optional<Parameter> parameter = Parameter{};
};

Type plain(std::size_t bytes, std::size_t alignment, Kind kind) {
  return {bytes, std::max<std::size_t>(alignment, 1), Parameter{static_cast<std::uint32_t>(bytes), kind}};
}

/// Reads operands with `at`, so a module that is cut short or refers to nothing throws `out_of_range`.
class Reader {
 public:
  void read(Word opcode, const Words& operands) {
    const auto word = [&](std::size_t index) { return operands.at(index); };
    switch (opcode) {
      case entry_point: entries_.emplace_back(word(1), text(operands, 2)); break;
      case decorate:
        if (word(1) == packed_decoration) packed_.insert(word(0));
        break;
      case constant: constants_[word(1)] = word(2); break;
      case type_int: types_[word(0)] = plain(word(1) / 8, word(1) / 8, Kind::integer); break;
      case type_float: types_[word(0)] = plain(word(1) / 8, word(1) / 8, Kind::real); break;
      case type_vector: types_[word(0)] = vector_of(types_[word(1)], word(2)); break;
      case type_array: types_[word(0)] = array_of(types_[word(1)], constants_[word(2)]); break;
      case type_struct: types_[word(0)] = struct_of(operands); break;
      case type_forward_pointer: types_[word(0)] = pointer_to({}, word(1)); break;
      case type_pointer: types_[word(0)] = pointer_to(types_[word(2)], word(1)); break;
      case type_function: function_types_[word(0)] = operands; break;
      case function: type_of_function_[word(1)] = word(3); break;
      default: break;
    }
  }

  std::vector<EntryPoint> kernels() const {
    std::vector<EntryPoint> found;
    for (const auto& [id, symbol] : entries_) {
      EntryPoint& kernel = found.emplace_back(EntryPoint{symbol, {}});
      // Its id and its result come first.
      const Words& type = function_types_.at(type_of_function_.at(id));
      for (std::size_t i = 2; i < type.size(); ++i) kernel.parameters.push_back(types_.at(type[i]).parameter);
    }
    return found;
  }

 private:
  static std::string text(const Words& operands, std::size_t first) {
    const auto* start = reinterpret_cast<const char*>(&operands.at(first));
    return {start, ::strnlen(start, (operands.size() - first) * sizeof(Word))};
  }

  static Type vector_of(const Type& element, Word count) {
    const std::size_t bytes = element.bytes * (count == 3 ? 4 : count);
    return plain(bytes, bytes, Kind::record);
  }

  static Type array_of(const Type& element, Word count) {
    return plain(element.bytes * count, element.alignment, Kind::record);
  }

  /// A struct is passed by value as a pointer to the function's own storage.
  static Type pointer_to(const Type& pointee, Word storage) {
    Type pointer = plain(sizeof(void*), sizeof(void*), Kind::pointer);
    if (storage == function_storage) pointer.parameter = pointee.parameter;
    if (storage == workgroup_storage) pointer.parameter.reset();
    return pointer;
  }

  /// Where C++ aligns more strictly than this, the compiler has added members as padding.
  Type struct_of(const Words& operands) {
    std::size_t bytes = 0;
    std::size_t alignment = 1;
    for (std::size_t i = 1; i < operands.size(); ++i) {
      const Type& member = types_[operands[i]];
      const std::size_t boundary = packed_.contains(operands[0]) ? 1 : member.alignment;
      bytes = round_up(bytes, boundary) + member.bytes;
      alignment = std::max(alignment, boundary);
    }
    return plain(round_up(bytes, alignment), alignment, Kind::record);
  }

  std::vector<std::pair<Word, std::string>> entries_;
  std::set<Word> packed_;
  std::map<Word, Word> constants_;
  std::map<Word, Type> types_;
  std::map<Word, Words> function_types_;
  std::map<Word, Word> type_of_function_;
};

}  // namespace

std::vector<EntryPoint> entry_points(std::string_view spirv) try {
  Words words(spirv.size() / sizeof(Word));
  if (words.size() < header_words) throw std::out_of_range("header");
  std::memcpy(words.data(), spirv.data(), words.size() * sizeof(Word));
  if (words.front() != magic) throw std::out_of_range("magic");
  Reader reader;
  Words operands;
  for (auto at = words.begin() + header_words; at != words.end(); at += *at >> 16) {
    const std::ptrdiff_t length = *at >> 16;
    if (length == 0 || length > words.end() - at) throw std::out_of_range("instruction");
    operands.assign(at + 1, at + length);
    reader.read(*at & 0xffff, operands);
  }
  return reader.kernels();
} catch (const std::out_of_range&) {
  throw InvalidArgument("the code for SYCL is not a whole SPIR-V module");
}

}  // namespace peerloom::backend::sycl
