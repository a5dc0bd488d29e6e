#pragma once

// The kernel for an exchange whose faces are all short. What its time goes to is trips to memory, one after
// another, and the instructions between them. So the host works out each block's share beforehand.

#include "peerloom/device/detail/halo_frame.hpp"
#include "peerloom/device/detail/halo_short.hpp"

namespace peerloom::detail::halo {

/// A `Walker` for a slice, which works from registers.
class SliceWalker {
 public:
  PEERLOOM_INLINE SliceWalker(char* tensor, const Slice& slice)
      : first_(tensor + slice.start), slice_(slice) {}

  PEERLOOM_INLINE u32 unit() const { return lowest_bit(low_bits(first_) | slice_.alignment); }

  PEERLOOM_INLINE char* at(u32 offset, u32 unit = 0) const {
    if (unit != 0 && slice_.run == unit && slice_.rows == 0)
      return first_ + offset / unit * slice_.strides[0];
    if (offset < slice_.run) return first_ + offset;
    const u32 row = offset / slice_.run;
    const u32 plane = slice_.rows != 0 ? row / slice_.rows : 0;
    return first_ + (offset - row * slice_.run) + (row - plane * slice_.rows) * slice_.strides[0] +
           plane * slice_.strides[1];
  }

 private:
  char* first_;
  const Slice& slice_;
};

/// A block's tasks, of which it holds one in registers. It has one at least, and on a GPU seldom more.
class Tasks {
 public:
  PEERLOOM_INLINE explicit Tasks(const Launch& launch) : launch_(launch) { hold(block_index()); }

  template <class Visit>
  PEERLOOM_INLINE void each(Visit&& visit) {
    u32 i = block_index();
#pragma unroll 1
    do {
      visit(task_);
      if (launch_.task_count == block_count()) return;
      i = i + block_count() < launch_.task_count ? i + block_count() : block_index();
      hold(i);
    } while (i != block_index());
  }

 private:
  PEERLOOM_INLINE void hold(u32 i) {
    Vector parts[sizeof(Task) / sizeof(Vector)];
    const char* next = reinterpret_cast<const char*>(launch_.tasks + i);
#pragma unroll
    for (Vector& part : parts) {
      part = load<Vector>(next);
      next += sizeof(Vector);
    }
    task_ = bit_cast<Task>(parts);
  }

  const Launch& launch_;
  Task task_;
};

PEERLOOM_INLINE SliceWalker walker_of(const Call& call, const Slice& slice) {
  return {call.launch.tensors[slice.tensor], slice};
}

PEERLOOM_INLINE void begin_task(const Call& call, const Task& task) {
  const Slice& out = task.out;
  if (out.packets == nullptr) return;
  send_stretch<false>(call, walker_of(call, out), {out.begin, out.end}, out.packets, {});
  if (out.labels != 0) send_label(call, call.launch.steps[out.labels - 1].out);
}

PEERLOOM_INLINE void complete_task(Call& call, const Task& task) {
  const Slice& out = task.out;
  const Slice& in = task.in;
  const SliceWalker face = walker_of(call, in);
  const Stretch stretch{in.begin, in.end};
  if (in.packets != nullptr) {
    if (in.labels != 0 && from_last() == 0) {
      const auto* const header = reinterpret_cast<const Vector*>(call.in_half(task.header));
      if (call.await_packet(in.peer, header) != task.label) [[unlikely]]
        call.receive_word(call.launch.steps[in.labels - 1].in, 0);
    }
    return receive_stretch<false>(call, face, stretch, in.packets, in.peer, {});
  }
  // Within the rank: a copy, or with no source zeros.
  stretch.each([&](u32 offset, u32 left) {
    const u64 payload = out.end != 0 ? gather<false>(walker_of(call, out), offset, left, {}) : 0;
    scatter<false>(face, face.at(offset), offset, left, payload, {});
  });
}

PEERLOOM_INLINE void run_tasks(const Launch& launch) {
  Tasks tasks(launch);
  Call call = next_call(launch);
  if (launch.starts) tasks.each([&](const Task& task) { begin_task(call, task); });
  if (!launch.finishes) return;
  finish(call, [&] {
    tasks.each([&](const Task& task) { complete_task(call, task); });
    return 0U;
  });
}

}  // namespace peerloom::detail::halo

PEERLOOM_KERNEL(peerloom::detail::most_threads)
void run_halo(PEERLOOM_PARAMETER peerloom::detail::halo::Launch launch) {
  peerloom::detail::halo::run_tasks(launch);
}
