#pragma once

#include <chrono>
#include <mutex>
#include <string>
#include <vector>

#include "base/descriptor.hpp"
#include "group/member.hpp"

namespace peerloom::ops {

/// A rank's calls of one group, as events in the JSON of Chrome's tracer, which Perfetto opens. Any number of
/// ranks and groups add to one file. That format needs no end, so a killed job's can be read too.
class Trace {
 public:
  /// A call, from its start on the host to its return.
  class Span {
   public:
    Span(Trace& trace, std::string_view function);
    Span(const Span&) = delete;
    Span& operator=(const Span&) = delete;
    ~Span();

   private:
    friend class Trace;

    /// `phase` is the format's letter for the kind of event, and `times` follows its key `ts`.
    std::string event(char phase, std::string_view times, std::string_view details) const;
    /// Details: the collective that it has entered in the log; and while it lasts, what it waits in and for.
    std::string logged_call() const;
    std::string progress() const;

    Trace& trace_;
    std::string_view function_;
    std::uint64_t calls_before_;
    std::int64_t start_ns_;
    int exceptions_;
    int thread_;
    /// Its start has been written by itself. The mutex guards this.
    bool announced_ = false;
  };

  /// Throws an `InvalidArgument` if the file cannot be written, or holds anything else.
  Trace(const group::Member& member, std::string path);
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace() { flush(); }

  /// Any thread may call it. A call that has lasted long is written as begun, in case it never returns.
  void flush() noexcept;

 private:
  /// With the mutex held.
  void write();

  const group::Member& member_;
  std::string path_;
  /// What all of this rank's events have in common.
  int job_rank_;
  std::string group_;
  std::mutex mutex_;
  Descriptor file_;
  std::string pending_;
  std::vector<Span*> open_;
};

}  // namespace peerloom::ops
