#include "group/shmem/provider.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "base/arithmetic.hpp"
#include "base/names.hpp"
#include "group/shmem/blocks.hpp"

namespace peerloom::group::shmem {
namespace {

constexpr Call start_call{.kind = Call::Kind::start};

/// Bytes of this PE's heap, or of a peer's as this PE sees them.
class Part final : public backend::Memory {
 public:
  /// `block` is null for the program's own memory.
  Part(std::span<std::byte> bytes, std::shared_ptr<const Block> block)
      : bytes_(bytes), block_(std::move(block)) {}

  std::span<std::byte> bytes() const override { return bytes_; }
  Descriptor share() const override { throw Error("the memory of a SHMEM library has no descriptor"); }

 private:
  std::span<std::byte> bytes_;
  std::shared_ptr<const Block> block_;
};

/// What a rank is to the library.
struct Pe {
  int number = 0;
  int count = 0;
  backend::Device::Identity device{};
};

void check_settings(const Member& member, backend::Device& device) {
  const Heap heap = member.settings().heap;
  if (device.backend() != backend_of(heap)) {
    throw InvalidArgument(fmt::format("the heap {} is for the {} backend, not {}; see PEERLOOM_BACKEND",
                                      name_of(heap), name_of(backend_of(heap)), name_of(device.backend())));
  }
  if (heap == Heap::ishmem && !backend::is_gpu(device))
    throw Unavailable(fmt::format("the heap ishmem needs an Intel GPU, not {}", device.name()));
}

void check_processes(Member& member) {
  const std::vector<std::uint64_t> processes = member.gather(start_call, process_token());
  for (auto process = processes.begin(); process != processes.end(); ++process) {
    const auto first = std::find(processes.begin(), process, *process);
    if (first == process) continue;
    throw InvalidArgument(
        fmt::format("ranks {} and {} are threads of one process, but on the heap {} each rank is a PE, which "
                    "is a process",
                    first - processes.begin(), process - processes.begin(), name_of(member.settings().heap)));
  }
}

/// Collective. Whatever is wrong, every rank throws.
Session& open_session(Member& member, backend::Device& device) {
  member.agree(start_call, attempt(member.rank(), [&] { check_settings(member, device); }));
  check_processes(member);
  member.agree(start_call, attempt(member.rank(), [&] { Session::of(member.settings().heap); }));
  return Session::of(member.settings().heap);
}

void check_one_job(const Api& api, const std::vector<Pe>& pes) {
  for (auto pe = pes.begin(); pe != pes.end(); ++pe) {
    const auto other = std::find_if(pes.begin(), pe, [&](const Pe& earlier) {
      return earlier.number == pe->number || earlier.count != pe->count;
    });
    if (other == pe) continue;
    throw Unavailable(
        fmt::format("the ranks are not PEs of one {} job, so they cannot map each other: rank {} is PE {} of "
                    "{}, and rank {} is PE {} of {}; start them with the launcher that belongs to {}",
                    api.name, other - pes.begin(), other->number, other->count, pe - pes.begin(), pe->number,
                    pe->count, api.origin));
  }
}

class Adapter final : public Provider {
 public:
  Adapter(Member& member, backend::Device& device, std::unique_ptr<Provider> native)
      : member_(member), device_(device), native_(std::move(native)), session_(open_session(member, device)) {
    const auto turn = session_.take_turn(member, start_call);
    session_.start(member, device);
    pes_ = member.gather(start_call, Pe{api_.calls.my_pe(), api_.calls.n_pes(), device.identity()});
    check_one_job(api_, pes_);
    if (has_all_pes() && blocks_.anchor() == nullptr) blocks_.allocate(member, start_call, device, sharers());
  }

  std::shared_ptr<backend::Memory> allocate(std::size_t bytes) override { return native_->allocate(bytes); }

  std::shared_ptr<backend::Memory> allocate_together(const Call& call) override {
    if (!has_all_pes()) return nullptr;
    auto turn = session_.take_turn(member_, call);
    const std::shared_ptr<const Block> block = blocks_.allocate(member_, call, device_, sharers());
    turn.reset();
    // The heap has the device clear new memory, but the CPU counts on fresh pages.
    if (device_.accelerator() == nullptr) std::memset(block->start, 0, block->extent());
    return std::make_shared<Part>(std::span(block->start, block->extent()), block);
  }

  Found find(void* address, std::size_t bytes) override {
    if (Found found = native_->find(address, bytes); found.memory) return found;
    session_.check_running();
    auto* const start = static_cast<std::byte*>(address);
    if (const std::shared_ptr<const Block> block = blocks_.find(start)) {
      const auto offset = static_cast<std::size_t>(start - block->start);
      return {std::make_shared<Part>(std::span(block->start, block->extent()), block),
              block->bytes - std::min(offset, block->bytes)};
    }
    if (blocks_.anchor() == nullptr) {
      throw InvalidArgument(fmt::format(
          "rendezvous: {} is not in a Buffer or a window, and memory of {} can be used only once there has "
          "been a group of all its {} PEs",
          address, api_.name, pes_.front().count));
    }
    if (!holds(start, bytes)) {
      throw InvalidArgument(
          fmt::format("rendezvous: the {} bytes at {} are neither in the symmetric heap of {}, nor in memory "
                      "that Device::allocate or Group::allocate made on this rank's device",
                      bytes, address, api_.name));
    }
    return {std::make_shared<Part>(std::span(start, bytes), nullptr), bytes};
  }

  Ticket ticket_for(const backend::Memory& memory) const override {
    Ticket ticket = native_->ticket_for(memory);
    if (dynamic_cast<const Part*>(&memory) != nullptr) {
      ticket.from_library = true;
      ticket.place = ticket.address - address_of(blocks_.anchor());
    }
    return ticket;
  }

  std::shared_ptr<backend::Memory> attach(const Claim& claim) override {
    if (!claim.ticket.from_library) return native_->attach(claim);
    const int pe = pes_[static_cast<std::size_t>(claim.peer)].number;
    // This PE's twin of the peer's bytes, which need not be the bytes that this rank has brought.
    std::byte* const twin = blocks_.anchor() + static_cast<std::ptrdiff_t>(claim.ticket.place);
    void* const mapped = claim.peer == member_.rank()      ? twin
                         : holds(twin, claim.ticket.bytes) ? map(twin, pe)
                                                           : nullptr;
    if (mapped == nullptr) {
      throw Unavailable(fmt::format(
          "{} cannot map the memory of rank {} (PE {}): it must come from the library's heap, and loads and "
          "stores must reach that PE",
          api_.name, claim.peer, pe));
    }
    return std::make_shared<Part>(std::span(static_cast<std::byte*>(mapped), claim.ticket.bytes),
                                  blocks_.find(twin));
  }

 private:
  bool has_all_pes() const { return pes_.front().count == member_.size(); }

  int sharers() const { return static_cast<int>(std::ranges::count(pes_, device_.identity(), &Pe::device)); }

  bool holds(const std::byte* start, std::size_t bytes) const {
    if (start == nullptr || bytes > ~address_of(start)) return false;
    // NVSHMEM also claims the addresses that its heap may grow into, which the device then does not know.
    backend::Accelerator* const accelerator = device_.accelerator();
    return std::ranges::all_of(std::array{start, start + (bytes != 0 ? bytes - 1 : 0)}, [&](const void* end) {
      return (!api_.holds || api_.holds(end)) && (accelerator == nullptr || accelerator->reaches(end));
    });
  }

  /// Null also outside the anchor's segment, as for a static variable, where distances differ between PEs.
  void* map(const std::byte* twin, int pe) const {
    void* const mapped = api_.calls.ptr(twin, pe);
    const std::uintptr_t distance = address_of(mapped) - address_of(api_.calls.ptr(blocks_.anchor(), pe));
    return distance == address_of(twin) - address_of(blocks_.anchor()) ? mapped : nullptr;
  }

  Member& member_;
  backend::Device& device_;
  std::unique_ptr<Provider> native_;
  Session& session_;
  const Api& api_ = session_.api();
  Blocks& blocks_ = Blocks::of(session_);
  /// By rank.
  std::vector<Pe> pes_;
};

}  // namespace

std::unique_ptr<Provider> make_provider(Member& member, backend::Device& device,
                                        std::unique_ptr<Provider> native) {
  return std::make_unique<Adapter>(member, device, std::move(native));
}

}  // namespace peerloom::group::shmem
