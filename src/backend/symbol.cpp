#include "backend/symbol.hpp"

#include <cxxabi.h>

#include <cstdlib>
#include <memory>

namespace peerloom::backend {

std::string demangle(const std::string& symbol) {
  if (!symbol.starts_with("_Z")) return symbol;
  const std::unique_ptr<char, void (*)(void*)> text(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), std::free);
  return text ? text.get() : symbol;
}

std::string function_name(std::string_view demangled) {
  if (!demangled.ends_with(')')) return std::string(demangled);
  if (demangled.starts_with("void ")) demangled.remove_prefix(5);
  for (int depth = 0; !demangled.empty();) {
    depth += static_cast<int>(demangled.back() == ')') - static_cast<int>(demangled.back() == '(');
    demangled.remove_suffix(1);
    if (depth == 0) break;
  }
  return std::string(demangled);
}

}  // namespace peerloom::backend
