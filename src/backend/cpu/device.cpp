#include "backend/cpu/device.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <system_error>

#include "backend/cpu/free_memory.hpp"
#include "base/arithmetic.hpp"
#include "base/text.hpp"
#include "peerloom/error.hpp"

namespace peerloom::backend::cpu {
namespace {

[[noreturn]] void refuse(std::size_t bytes, std::string_view reason) {
  throw OutOfMemory(
      fmt::format("cannot allocate {} ({} bytes) of host memory: {}", format_bytes(bytes), bytes, reason));
}

[[noreturn]] void refuse_by_errno(std::size_t bytes) {
  const int code = errno;
  refuse(bytes, std::generic_category().message(code) +
                    (code == EMFILE ? " (each allocation holds one; raise the limit with ulimit -n)" : ""));
}

class Mapping final : public Memory {
 public:
  Mapping(int fd, std::size_t bytes, int flags, Descriptor kept) : bytes_(bytes), kept_(std::move(kept)) {
    data_ = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | flags, fd, 0);
    if (data_ == MAP_FAILED) refuse_by_errno(bytes);
  }
  ~Mapping() override { ::munmap(data_, bytes_); }

  std::span<std::byte> bytes() const override { return {static_cast<std::byte*>(data_), bytes_}; }
  Descriptor share() const override {
    Descriptor copy(::fcntl(kept_.get(), F_DUPFD_CLOEXEC, 0));
    if (!copy) throw_errno("cannot share host memory");
    return copy;
  }

 private:
  void* data_;
  std::size_t bytes_;
  Descriptor kept_;
};

/// Takes the pages now, so that a shortage is an error here and not SIGBUS later. The kernel would sooner
/// kill a process than refuse them, so ask it in steps: peers are taking from the same memory meanwhile.
void commit_pages(const Descriptor& file, std::size_t bytes) {
  constexpr std::size_t step = std::size_t{16} << 20;
  constexpr std::size_t reserve = std::size_t{64} << 20;
  if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur) {
    refuse(bytes, "that is over the limit on a file's size (ulimit -f)");
  }
  for (std::size_t done = 0; done < bytes;) {
    if (bytes >= step) {
      const std::size_t room = free_memory();
      if (bytes - done + reserve > room)
        refuse(bytes, fmt::format("only {} is free", format_bytes(room + done)));
    }
    const std::size_t length = std::min(step, bytes - done);
    if (::fallocate(file.get(), 0, static_cast<off_t>(done), static_cast<off_t>(length)) == 0) {
      done += length;
    } else if (errno != EINTR) {
      refuse_by_errno(bytes);
    }
  }
}

std::size_t whole_pages(std::size_t bytes) {
  if (bytes > std::size_t{1} << 56) refuse(bytes, "that is more than can be addressed");
  return round_up(std::max<std::size_t>(bytes, 1), static_cast<std::size_t>(::sysconf(_SC_PAGESIZE)));
}

class Immediate final : public Queue {
  Stream stream() const override { return {}; }
};

class Host final : public Device {
 public:
  Backend backend() const override { return Backend::cpu; }
  int index() const override { return 0; }
  std::string name() const override {
    std::ifstream cpus("/proc/cpuinfo");
    for (std::string line; std::getline(cpus, line);) {
      if (line.starts_with("model name")) return std::string(trim(line.substr(line.find(':') + 1)));
    }
    if (std::string id; std::ifstream("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1") >> id)
      return "Arm " + id;
    return "CPU";
  }
  Identity identity() const override { return {}; }
  Accelerator* accelerator() override { return nullptr; }

  std::size_t free_bytes() override { return free_memory(); }
  std::shared_ptr<Memory> allocate(std::size_t bytes) override {
    const std::size_t size = whole_pages(bytes);
    Descriptor file(::memfd_create("peerloom", MFD_CLOEXEC));
    if (!file) refuse_by_errno(bytes);
    commit_pages(file, size);
    const int fd = file.get();
    return std::make_shared<Mapping>(fd, size, MAP_POPULATE, std::move(file));
  }
  std::shared_ptr<Memory> import(const Descriptor& descriptor, std::size_t bytes) override {
    return std::make_shared<Mapping>(descriptor.get(), whole_pages(bytes), 0, Descriptor());
  }
  void admit(const Memory& /*memory*/) override {}

  std::unique_ptr<Queue> create_queue() override { return std::make_unique<Immediate>(); }
  void synchronize(Stream /*stream*/) override {}
  void copy(void* to, const void* from, std::size_t bytes, Stream /*stream*/) override {
    if (bytes != 0) std::memmove(to, from, bytes);
  }
  /// The kernel's pages are zero already.
  void clear_new(const Memory& /*memory*/, Stream /*stream*/) override {}
};

}  // namespace

Device& host() {
  // Never destroyed: a group in static storage may close after this function's statics are gone.
  static Host& device = *new Host;
  return device;
}

}  // namespace peerloom::backend::cpu
