#include "backend/sycl/compiler.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <sstream>

#include "backend/sycl/spirv.hpp"
#include "backend/sycl/workshop.hpp"
#include "backend/symbol.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "peerloom/error.hpp"

namespace peerloom::backend::sycl {
namespace {

namespace fs = std::filesystem;

/// An empty kernel whose symbol spells out that of an instantiation, which SPIR-V would not tell otherwise.
constexpr std::string_view marker = "peerloom_instantiation";

std::string find_icpx() {
  const auto root = read_variable("CMPLR_ROOT");
  std::istringstream folders(
      root ? *root + "/bin"
           : fmt::format("{}:{}", PEERLOOM_DPCPP_PROGRAMS, read_variable("PATH").value_or("")));
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::string path = folder + "/icpx";
    if (folder.starts_with('/') && ::access(path.c_str(), X_OK) == 0) return path;
  }
  if (root) throw Unavailable(fmt::format("CMPLR_ROOT is {}, which has no bin/icpx", quote(*root)));
  throw Unavailable(
      "cannot find DPC++'s compiler: put icpx on PATH, or set CMPLR_ROOT to the folder above it");
}

std::string replaced(std::string text, std::string_view old, std::string_view with) {
  for (std::size_t at = 0; (at = text.find(old, at)) != std::string::npos; at += with.size())
    text.replace(at, old.size(), with);
  return text;
}

std::string string_literal(std::string_view text) {
  std::string literal = "\"";
  for (const char letter : text) literal += fmt::format("\\{:03o}", static_cast<unsigned char>(letter));
  return literal + '"';
}

/// Returns the file that holds the source's text.
std::string write_files(const Workshop& workshop, const Source& source) {
  for (const Source::Header& header : source.headers) workshop.write("include/" + header.name, header.text);
  std::string text = fmt::format("#line 1 {}\n{}\n", string_literal(source.name), source.text);
  text += fmt::format(
      "\n#line 1 \"instantiations\"\ntemplate <int, auto>\n"
      "[[__sycl_detail__::add_ir_attributes_function(\"sycl-nd-range-kernel\", 3)]] void {}() {{}}\n",
      marker);
  for (std::size_t i = 0; i < source.instantiations.size(); ++i)
    text += fmt::format("template void {}<{}, &{}>();\n", marker, i, source.instantiations[i]);
  return workshop.write("text/source.cpp", text);
}

std::vector<std::string> command_for(const Workshop& workshop, const Source& source,
                                     const std::string& target) {
  const std::string icpx = find_icpx();
  const std::string folder = workshop.folder();
  // The launch passes every argument, and icpx would otherwise default to fast math.
  std::vector<std::string> words{icpx,
                                 "-fsycl",
                                 "-fsycl-link",
                                 "-fsycl-rtc-mode",
                                 "-fsycl-device-code-split=off",
                                 "-fno-sycl-dead-args-optimization",
                                 "-fno-sycl-instrument-device-code",
                                 "-ffp-model=precise",
                                 "-Wno-overriding-option",
                                 "-std=c++20",
                                 "-O2",
                                 "-save-offload-code=" + folder + "/code/",
                                 "-ffile-prefix-map=" + folder + "/include/=",
                                 "-I" + folder + "/include"};
  // DPC++ leaves this one library for its runtime to link, which it does only for its own images.
  const fs::path bfloat16 = fs::canonical(icpx).parent_path() / "../lib/libsycl-fallback-bfloat16.bc";
  if (fs::exists(bfloat16))
    words.insert(words.end(), {"-Xclang", "-mlink-builtin-bitcode", "-Xclang", bfloat16});
  if (target == cpu_target) words.emplace_back("-DPEERLOOM_SYCL_CPU");
  for (const std::string& include : source.include_dirs) words.push_back("-I" + include);
  words.insert(words.end(), source.options.begin(), source.options.end());
  words.insert(words.end(), {write_files(workshop, source), "-o", folder + "/unused.o"});
  return words;
}

/// icpx offers the bfloat16 library to the host's object too, which nothing uses, and warns of it.
std::string without_host_warning(std::string log) {
  const std::size_t start = log.find("warning: Linking two modules of different target triples");
  if (start != std::string::npos)
    log.erase(start, log.find_first_not_of('\n', log.find('\n', start)) - start);
  return log;
}

/// The kernel as the source declares it. An older demangler knows only the older spelling of `_Float16`.
std::string declaration_of(const std::string& symbol) {
  const bool mangled = symbol.starts_with("_Z");
  return replaced(mangled ? demangle(replaced(symbol, "DF16_", "Dh")) : symbol, "__sycl_kernel_", "");
}

std::vector<Signature> kernels_in(const std::string& code, const Source& source) {
  std::vector<Signature> defined;
  std::vector<std::string> markers;
  for (const EntryPoint& entry : entry_points(code)) {
    const std::string declaration = declaration_of(entry.symbol);
    if (entry.symbol.find(marker) != std::string::npos) {
      markers.push_back(declaration);
      continue;
    }
    Signature& kernel = defined.emplace_back(Signature{function_name(declaration), entry.symbol, {}});
    for (const auto& parameter : entry.parameters) {
      if (parameter) kernel.parameters.push_back(*parameter);
    }
  }

  std::vector<Signature> kernels;
  for (const std::string& name : source.instantiations) {
    const auto kernel = std::ranges::find_if(defined, [&](const Signature& candidate) {
      const std::string its_marker =
          fmt::format("void {}<{}, &({})>()", marker, kernels.size(), declaration_of(candidate.symbol));
      return candidate.name == name || std::ranges::count(markers, its_marker) != 0;
    });
    if (kernel == defined.end())
      throw CompileError(fmt::format("{} in {} is not a kernel", name, source.name));
    kernels.push_back({name, kernel->symbol, kernel->parameters});
  }
  for (const Signature& kernel : defined) {
    if (std::ranges::count(kernels, kernel.symbol, &Signature::symbol) == 0) kernels.push_back(kernel);
  }
  return kernels;
}

/// Beside the module with the kernels there may be libraries, which have none.
std::string module_in(const fs::path& folder) {
  std::string chosen;
  for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
    std::string code = Workshop::read(file);
    if (chosen.empty() || !entry_points(code).empty()) chosen = std::move(code);
  }
  return chosen;
}

class Icpx final : public Compiler {
 public:
  std::string identity() override { return file_identity(find_icpx()); }

  std::string version() override {
    const std::string text = Workshop().run({find_icpx(), "--version"}).log;
    return text.substr(0, text.find('\n'));
  }

  std::vector<std::string> exact_arithmetic() const override { return {"-ffp-contract=off"}; }

  Binary compile(const Source& source, const std::string& target) override try {
    if (target != portable_target && target != cpu_target) {
      throw InvalidArgument(fmt::format("SYCL has no target {}: the choices are {}, for any device, and {}",
                                        quote(target), portable_target, cpu_target));
    }
    const Workshop workshop;
    fs::create_directory(workshop.folder() / "code");
    const Workshop::Outcome outcome = workshop.run(command_for(workshop, source, target));
    std::string log =
        replaced(without_host_warning(outcome.log), workshop.folder().string() + "/include/", "");
    std::string code = outcome.succeeded ? module_in(workshop.folder() / "code") : "";
    if (code.empty()) {
      throw CompileError(fmt::format("DPC++ cannot compile {} for {}:\n{}", source.name, target,
                                     log.empty() ? "it has made no code, and does not say why" : log));
    }
    std::vector<Signature> kernels = kernels_in(code, source);
    return {std::move(code), std::move(kernels), std::move(log)};
  } catch (const fs::filesystem_error& error) {
    throw Error(fmt::format("cannot compile {}: {}", source.name, error.what()));
  }
};

}  // namespace

Compiler& compiler() {
  static Icpx icpx;
  return icpx;
}

}  // namespace peerloom::backend::sycl
