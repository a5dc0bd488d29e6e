#include "kernel/bundle.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/names.hpp"
#include "base/text.hpp"
#include "kernel/format.hpp"

namespace peerloom::kernel {
namespace {

constexpr Format bundle_format{"a saved bundle", "PLMBUNDL", 1};

/// Without blanks, and without unnamed namespaces, which each compiler spells in its own way.
std::string plain(std::string_view name) {
  std::string kept(name);
  for (const std::string_view unnamed : {"(anonymous namespace)::", "_GLOBAL__N_1::"}) {
    for (std::size_t at = 0; (at = kept.find(unnamed)) != std::string::npos;) kept.erase(at, unnamed.size());
  }
  std::erase(kept, ' ');
  return kept;
}

std::string list(const std::vector<std::string_view>& names) {
  constexpr std::size_t most = 20;
  if (names.empty()) return "none";
  return fmt::format("{}{}", fmt::join(std::span(names).first(std::min(names.size(), most)), ", "),
                     names.size() > most ? " and more" : "");
}

}  // namespace

std::vector<std::shared_ptr<Code>> Bundle::codes() const {
  std::vector<std::shared_ptr<Code>> used = build->codes;
  const std::vector<int> indices = devices.indices();
  std::erase_if(used, [&](const std::shared_ptr<Code>& code) {
    const auto runs_it = [&](int index) { return build->placements[index].code == code.get(); };
    return !indices.empty() && std::ranges::none_of(indices, runs_it);
  });
  return used;
}

std::size_t Bundle::position_of(std::string_view kernel, const Code& code) const {
  const std::vector<backend::Signature>& kernels = code.binary().kernels;
  const std::string wanted = plain(kernel);
  std::vector<std::string_view> names;
  std::vector<std::string_view> symbols;
  std::size_t position = 0;
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    names.emplace_back(kernels[i].name);
    if (kernels[i].symbol != kernel && plain(kernels[i].name) != wanted) continue;
    if (std::ranges::find(symbols, kernels[i].symbol) == symbols.end())
      symbols.emplace_back(kernels[i].symbol);
    position = i;
  }
  if (symbols.size() == 1) return position;
  if (symbols.empty()) {
    throw InvalidArgument(fmt::format("{} has no kernel {} for {}; it has {}", build->name, quote(kernel),
                                      code.target(), list(names)));
  }
  throw InvalidArgument(fmt::format("{} has several kernels named {}; ask for one of the symbols {}",
                                    build->name, quote(kernel), list(symbols)));
}

Entry Bundle::entry(std::string_view kernel, int device) const {
  const Build::Placement& placement = build->placements.at(device);
  const std::size_t position = position_of(kernel, *placement.code);
  return {placement.device, placement.kernels[position], &placement.code->binary().kernels[position]};
}

std::string Bundle::to_bytes() const {
  const auto saved = codes();
  Writer writer;
  writer.text(name_of(build->backend)).text(build->name).text(build->release).number(saved.size());
  for (const std::shared_ptr<Code>& code : saved) writer.text(code->target()).binary(code->binary());
  return writer.seal(bundle_format);
}

Bundle Bundle::from_bytes(std::string_view bytes) {
  Reader reader(bytes, bundle_format);
  Build read{parse<Backend>("its backend", reader.text()), std::string(reader.text()),
             std::string(reader.text())};
  read.codes.resize(reader.count("targets", most_targets));
  if (read.codes.empty()) throw InvalidArgument("it is malformed: it has no target");
  for (std::shared_ptr<Code>& code : read.codes) {
    std::string target(reader.text());
    code = std::make_shared<Code>(std::move(target), reader.binary());
  }
  reader.expect_end();
  return {std::make_shared<Build>(std::move(read)), {}, Origin::saved};
}

}  // namespace peerloom::kernel
