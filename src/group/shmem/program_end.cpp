#include "group/shmem/program_end.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <span>
#include <string_view>

#include "base/arithmetic.hpp"
#include "base/text.hpp"

// NOLINTBEGIN(performance-no-int-to-ptr): ELF gives addresses as numbers
namespace peerloom::group::shmem {
namespace {

struct Layout {
  std::uintptr_t library = 0;
  std::uintptr_t program_end = 0;
  /// The library's part that the loader has made read-only after relocating it.
  std::uintptr_t sealed_start = 0;
  std::uintptr_t sealed_end = 0;
};

int note_segments(dl_phdr_info* object, std::size_t /*bytes*/, void* context) {
  Layout& layout = *static_cast<Layout*>(context);
  const bool is_program = layout.program_end == 0;  // It comes first.
  for (const Elf64_Phdr& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
    const std::uintptr_t start = object->dlpi_addr + segment.p_vaddr;
    if (is_program && segment.p_type == PT_LOAD)
      layout.program_end = std::max(layout.program_end, start + segment.p_memsz);
    if (object->dlpi_addr == layout.library && segment.p_type == PT_GNU_RELRO) {
      layout.sealed_start = start;
      layout.sealed_end = start + segment.p_memsz;
    }
  }
  return 0;
}

std::uintptr_t dynamic_entry(const link_map& library, Elf64_Sxword tag) {
  for (const Elf64_Dyn* entry = library.l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag) return entry->d_un.d_val;
  }
  return 0;
}

/// The loader has added the library's base on some processors only.
template <class T>
const T* table(const link_map& library, Elf64_Sxword tag) {
  const std::uintptr_t value = dynamic_entry(library, tag);
  return reinterpret_cast<const T*>(value < library.l_addr ? value + library.l_addr : value);
}

void store(std::uintptr_t slot, std::uintptr_t value, const Layout& layout) {
  const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  const bool sealed = slot >= layout.sealed_start && slot < round_down(layout.sealed_end, page);
  void* const start = reinterpret_cast<void*>(round_down(slot, page));
  if (sealed && ::mprotect(start, page, PROT_READ | PROT_WRITE) != 0)
    throw_errno("cannot prepare OpenSHMEM, which the program should therefore link");
  *reinterpret_cast<std::uintptr_t*>(slot) = value;
  if (sealed) ::mprotect(start, page, PROT_READ);
}

}  // namespace

void bind_program_end(const void* address) {
  Dl_info symbol{};
  link_map* library = nullptr;
  if (::dladdr1(address, &symbol, reinterpret_cast<void**>(&library), RTLD_DL_LINKMAP) == 0) return;
  Layout layout{.library = library->l_addr};
  ::dl_iterate_phdr(note_segments, &layout);

  const auto* const symbols = table<Elf64_Sym>(*library, DT_SYMTAB);
  const auto* const names = table<char>(*library, DT_STRTAB);
  const std::span relocations(table<Elf64_Rela>(*library, DT_RELA),
                              dynamic_entry(*library, DT_RELASZ) / sizeof(Elf64_Rela));
  for (const Elf64_Rela& relocation : relocations) {
    if (std::string_view(names + symbols[ELF64_R_SYM(relocation.r_info)].st_name) == "_end")
      store(library->l_addr + relocation.r_offset, layout.program_end, layout);
  }
}

}  // namespace peerloom::group::shmem
// NOLINTEND(performance-no-int-to-ptr)
