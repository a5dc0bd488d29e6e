#pragma once

#include <memory>
#include <unordered_map>

#include "execute/executor.hpp"
#include "ops/recent_calls.hpp"
#include "ops/repertoire.hpp"
#include "ops/request.hpp"
#include "ops/selection.hpp"
#include "ops/tuning/table.hpp"
#include "plan/collective.hpp"

namespace peerloom::ops {

/// Takes a call to its plan, and keeps the routines that calls have needed.
class Collectives {
 public:
  Collectives(group::Member& member, const group::SymmetricHeap& heap, execute::Executor& executor,
              int ranks_per_device);

  void run(const Request& request);
  void run(const UnevenRequest& request);
  std::string_view algorithm_for(const Request& request) const;
  /// It is a mismatch unless all ranks give one `call`.
  void barrier(std::optional<Stream> stream, const group::Call& call = {.kind = group::Call::Kind::barrier});

  /// To change it.
  Repertoire& repertoire() {
    recent_.forget();
    return repertoire_;
  }

  // Tuning

  /// What serves a call for which nothing is named, preferred or tuned.
  struct Default {
    std::uint16_t algorithm = 0;
    /// The call's buffers are symmetric, and at its size that matters.
    bool symmetric = false;
  };
  Default default_for(const Request& request) const;
  /// Null unless a tuned plan serves the call.
  const TunedPlans::Tuned* tuned_for(const Request& request) const;
  /// Collective. Does what the call does only when it is cold.
  void warm(const Request& request);
  /// Throws what the call would.
  bool is_warm(const Request& request);

  TunedPlans& tuned_plans() { return tuned_plans_; }
  /// Collective. Later calls follow the file's entries for this hardware.
  const TuningTable& follow(const TuningFile& file, const Hardware& hardware);

 private:
  execute::Work resolve(const Request& request) const;
  void choose(const Request& request, const Buffers& buffers, execute::Work& work) const;
  /// Returns `Default::symmetric`.
  bool choose_default(const Buffers& buffers, execute::Work& work) const;
  void choose_tuned(bool symmetric, const Buffers& buffers, execute::Work& work) const;
  /// Makes it the call's algorithm, unless it cannot serve these buffers or this root.
  bool adopt(std::uint16_t algorithm, const Buffers& buffers, execute::Work& work) const;
  std::string_view algorithm_name(std::uint16_t algorithm) const;
  bool locate(plan::Exposure needed, const Buffers& buffers, execute::Work& work) const;
  [[noreturn]] void refuse_algorithm(std::uint16_t algorithm, const Buffers& buffers,
                                     const group::Call& call) const;

  void run_anew(const Request& request, RecentCalls::Entry* recent);
  void check_reach(const execute::Work& work);
  void check_reach(const execute::Work& work, bool has_input, bool has_output);
  execute::Routine& routine_for(const group::Call& call);
  std::unique_ptr<execute::Routine> prepare(const group::Call& call);

  group::Member& member_;
  const group::SymmetricHeap& heap_;
  execute::Executor& executor_;
  bool on_device_;
  Selection selection_;
  Repertoire repertoire_;
  TunedPlans tuned_plans_;
  TuningTable tuning_;
  /// By all of a call but its count.
  std::unordered_map<std::uint64_t, std::unique_ptr<execute::Routine>> routines_;
  std::uint64_t latest_key_ = 0;
  execute::Routine* latest_ = nullptr;
  RecentCalls recent_;
};

}  // namespace peerloom::ops
