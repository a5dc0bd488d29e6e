#include <array>
#include <charconv>
#include <utility>

#include "plan/collective.hpp"
#include "plan/file/format.hpp"
#include "plan/verify.hpp"

namespace peerloom::plan {
namespace {

/// Appends to one string: a large plan has tens of millions of numbers.
class Writer {
 public:
  std::string write(const Plan& plan) {
    put("{\n  \"format\": ", json::literal(format_name));
    member("version", format_version);
    member("name", json::literal(plan.name));
    if (plan.custom) {
      member("collective", *plan.custom);
    } else {
      member("collective", json::literal(name_of(plan.collective)));
    }
    if (has_root(plan) || plan.root != 0) member("root", plan.root);
    member("modes", json::literal(name_of(plan.modes)));
    if (!plan.hosts.empty()) member("hosts", plan.hosts);
    member("split", plan.split);
    member("workers", plan.workers);
    member("scratch_chunks", plan.scratch_chunks);
    member("packet_chunks", plan.packet_chunks);
    member("flags", plan.flags);
    member("depth", plan.depth);
    if (plan.threads != 0) member("threads", plan.threads);
    if (plan.replicas != 0) member("replicas", plan.replicas);
    if (plan.piece_bytes != 0) member("piece_bytes", plan.piece_bytes);
    member("steps", "");
    lines(plan.steps, 2, [&](const auto& steps) { lines(steps, 4, [&](const Step& step) { add(step); }); });
    put("\n}\n");
    return std::move(text_);
  }

 private:
  template <class... Parts>
  void put(const Parts&... parts) {
    (add(parts), ...);
  }

  template <class Value>
  void member(std::string_view key, const Value& value) {
    put(",\n  \"", key, "\": ", value);
  }

  void add(std::string_view text) { text_ += text; }
  void add(const std::optional<int>& number) { add(number.value_or(-1)); }
  void add(const Flag& flag) { put("[", flag.peer, ", ", flag.index, "]"); }
  void add(const Chunk& chunk) {
    put("[", chunk.rank, ", \"", name_of(chunk.buffer), "\", ", chunk.index, "]");
  }

  void add(int number) {
    std::array<char, 12> digits{};
    text_.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr - digits.data());
  }

  template <class T>
  void add(const std::vector<T>& entries) {
    put("[");
    for (const T& entry : entries) put(&entry == entries.data() ? "" : ", ", entry);
    put("]");
  }

  void add(const Step& step) {
    put(R"({"kind": ")", step_name(step.kind), "\"");
    if (step.worker != 0) put(R"(, "worker": )", step.worker);
    if (step.stage != 0) put(R"(, "stage": )", step.stage);
    if (!step.sources.empty()) put(R"(, "sources": )", step.sources);
    if (!step.destinations.empty()) put(R"(, "destinations": )", step.destinations);
    if (moves_data(step) || step.extent != Chunk{}) put(R"(, "extent": )", step.extent);
    if (!step.flags.empty()) put(R"(, "flags": )", step.flags);
    if (step.distance != 0) put(R"(, "distance": )", step.distance);
    put(step.completes ? R"(, "completes": true})" : "}");
  }

  void add(const CustomCollective& custom) {
    const auto row = [this](const auto& entries) { this->add(entries); };
    put("{\n    \"name\": ", json::literal(custom.name), ",\n    \"input_blocks\": ", custom.input_blocks,
        ",\n    \"output_blocks\": ", custom.output_blocks, ",\n    \"in_place\": ");
    lines(custom.in_place, 4, row);
    put(",\n    \"result\": ");
    lines(custom.result, 4, row);
    put("\n  }");
  }

  /// A list with an entry on each line, so that plans can be read and compared as text.
  template <class T, class Write>
  void lines(const std::vector<T>& entries, std::size_t indent, Write write_entry) {
    if (entries.empty()) return put("[]");
    for (const T& entry : entries) {
      text_.append(&entry == entries.data() ? "[\n" : ",\n").append(indent + 2, ' ');
      write_entry(entry);
    }
    text_.append("\n").append(indent, ' ').append("]");
  }

  std::string text_;
};

}  // namespace

std::string to_json(const Plan& plan) { return Writer().write(plan); }

}  // namespace peerloom::plan
