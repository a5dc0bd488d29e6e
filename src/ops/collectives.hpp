#pragma once

#include <memory>
#include <unordered_map>

#include "execute/executor.hpp"
#include "ops/repertoire.hpp"
#include "ops/request.hpp"
#include "ops/selection.hpp"
#include "plan/collective.hpp"

namespace peerloom::ops {

/// Takes a call to its plan, and keeps the routines that calls have needed.
class Collectives {
 public:
  Collectives(group::Member& member, const group::SymmetricHeap& heap, execute::Executor& executor);

  void run(const Request& request);
  void run(const UnevenRequest& request);
  std::string_view algorithm_for(const Request& request) const;
  void barrier(std::optional<Stream> stream);

  Repertoire& repertoire() { return repertoire_; }

 private:
  execute::Work resolve(const Request& request) const;
  void choose(const Request& request, const Buffers& buffers, execute::Work& work) const;
  /// Makes it the call's algorithm, unless it cannot serve these buffers or this root.
  bool adopt(std::uint16_t algorithm, const Buffers& buffers, execute::Work& work) const;
  bool locate(plan::Exposure needed, const Buffers& buffers, execute::Work& work) const;
  [[noreturn]] void refuse_algorithm(std::uint16_t algorithm, const Buffers& buffers,
                                     const group::Call& call) const;

  void check_reach(const execute::Work& work, bool has_input, bool has_output);
  execute::Routine& routine_for(const group::Call& call);
  std::unique_ptr<execute::Routine> prepare(const group::Call& call);

  group::Member& member_;
  const group::SymmetricHeap& heap_;
  execute::Executor& executor_;
  bool on_device_;
  Selection selection_;
  Repertoire repertoire_;
  /// By all of a call but its count.
  std::unordered_map<std::uint64_t, std::unique_ptr<execute::Routine>> routines_;
  std::uint64_t latest_key_ = 0;
  execute::Routine* latest_ = nullptr;
};

}  // namespace peerloom::ops
