#pragma once

// What a fused product does besides tiles. A *job* is some rows of one section of one part.

#include "peerloom/device/detail/fused_course.hpp"

namespace peerloom::detail::gemm {

template <class Plan, class Crew>
class Jobs {
  using Element = typename Plan::Element;
  using Way = Course<Plan>;
  using Values = Run<Element>;
  static constexpr u32 runs_in_row = Route::section_bytes / sizeof(Vector);
  static constexpr u32 batch = Crew::loads;

 public:
  PEERLOOM_INLINE explicit Jobs(const Way& course) : course_(course), route_(course.route) {}

  // Both return false if the group has failed, and have then signalled nothing.

  /// In an all-gather it sends this rank's rows, and otherwise it sums them.
  PEERLOOM_INLINE bool lead(u32 round, u32 index) const {
    const u32 in_part = course_.jobs_in_part(Way::leading_jobs);
    const Job job =
        job_of(Way::leading_jobs, round, index / in_part, course_.part_of(course_.rank()), index % in_part);
    if constexpr (Way::gathers) {
      if (job.rows == 0) return true;
      if (crew_.ask([&] { return course_.await_slot(round); }) == 0) return false;
      is_in_runs(route_.brought) ? send<true>(job) : send<false>(job);
      course_.announce(crew_, round, job.section, job.rows);
    } else {
      if (job.rows != 0) {
        if (!await(course_.arrival(round, job.section))) return false;
        result_is_in_runs() ? sum<true>(job) : sum<false>(job);
        if constexpr (Way::two_shot) course_.announce(crew_, round, job.section, job.rows);
      }
      course_.end_reading(crew_, round);
    }
    return true;
  }

  /// Takes gathered rows, or the peers' sums, out of the workspace.
  PEERLOOM_INLINE bool collect(u32 round, u32 index) const {
    const u32 in_part = course_.jobs_in_part(Way::collecting_jobs);
    const u32 parts = course_.collected_parts();
    const u32 part = (course_.rank() + 1 + index / in_part % parts) % course_.ranks();
    const Job job = job_of(Way::collecting_jobs, round, index / in_part / parts, part, index % in_part);
    if (job.rows != 0) {
      if (!await(Way::gathers ? course_.arrival(round, job.section) : course_.sums(round, job.section)))
        return false;
      if (!Way::gathers || route_.gathered.data != nullptr)
        (Way::gathers ? is_in_runs(route_.gathered) : result_is_in_runs()) ? take_out<true>(job)
                                                                           : take_out<false>(job);
    }
    course_.end_reading(crew_, round);
    return true;
  }

 private:
  struct Job {
    u32 round;
    u32 section;
    u32 part;
    /// Within the part.
    u32 top;
    u32 rows;
  };

  PEERLOOM_INLINE Job job_of(typename Way::List list, u32 round, u32 section, u32 part, u32 index) const {
    const u32 top = index * course_.job_rows(list);
    return {round, section, part, top, common(top, course_.job_rows(list), 0, course_.rows_of(round, part))};
  }

  PEERLOOM_INLINE bool await(typename Way::Goal goal) const {
    return crew_.ask([&] { return course_.await(goal); }) != 0;
  }

  /// Calls `put(row, column, get(row, column))` for this thread's runs, `Batch` of them at a time. Rows count
  /// from the job's first.
  template <u32 Batch, class Get, class Put>
  PEERLOOM_INLINE void each_run(const Job& job, Get&& get, Put&& put) const {
    // A crew is one thread, or whole warps.
    const u32 rows_apart = lone_thread ? 1 : crew_.count() / runs_in_row;
    const u32 first = job.section * Way::section_columns;
    const u32 end = least(first + Way::section_columns, route_.width);
#pragma unroll 1
    for (u32 row = crew_.index() / runs_in_row; row < job.rows; row += Batch * rows_apart) {
#pragma unroll 1
      for (u32 column = first + crew_.index() % runs_in_row * Values::length; column < end;
           column += lone_thread ? Values::length : Way::section_columns) {
        decltype(get(0, 0)) held[Batch] = {};
#pragma unroll
        for (u32 i = 0; i < Batch; ++i) {
          if (row + i * rows_apart < job.rows) held[i] = get(row + i * rows_apart, column);
        }
#pragma unroll
        for (u32 i = 0; i < Batch; ++i) {
          if (row + i * rows_apart < job.rows) put(row + i * rows_apart, column, held[i]);
        }
      }
    }
  }

  // A job is `Whole` if every run of the caller's matrices is one access. One warp must keep up with the
  // tensor cores, so that way has long batches and few instructions.

  PEERLOOM_INLINE bool is_in_runs(const Matrix& matrix) const {
    return Values::is_whole(matrix.data, matrix.column, Values::length) &&
           (matrix.row | route_.width) % Values::length == 0;
  }
  PEERLOOM_INLINE bool result_is_in_runs() const {
    const Problem& problem = course_.problem;
    return is_in_runs(problem.d) && (problem.bias.data == nullptr || is_in_runs(problem.bias));
  }

  template <bool Whole>
  PEERLOOM_INLINE char* place_in(const Matrix& matrix, u32 row, u32 column) const {
    return element_of<Element>({matrix.data, 0, matrix.row, Whole ? 1 : matrix.column}, {0, row, column});
  }
  template <bool Whole>
  PEERLOOM_INLINE Vector read(const Matrix& matrix, u32 row, u32 column) const {
    const char* const first = place_in<Whole>(matrix, row, column);
    return Whole ? load<Vector>(first) : Values::read(first, matrix.column, route_.width - column);
  }
  template <bool Whole>
  PEERLOOM_INLINE void write(const Matrix& matrix, u32 row, u32 column, Vector run) const {
    char* const first = place_in<Whole>(matrix, row, column);
    Whole ? store(first, run) : Values::write(first, matrix.column, route_.width - column, run);
  }

  /// In a workspace, from the job's first row.
  PEERLOOM_INLINE u32 within(u32 row, u32 column) const {
    return row * route_.row_bytes + column * u32{sizeof(typename Element::Bits)};
  }
  /// To this rank and all after it, or to the others alone.
  PEERLOOM_INLINE void spread(u32 skipped, u32 offset, Vector run) const {
#pragma unroll(Plan::ranks <= 8 ? 8 : 1)
    for (u32 i = skipped; i < course_.ranks(); ++i) store(course_.workspace_after(i) + offset, run);
  }

  template <bool Whole>
  PEERLOOM_INLINE void send(const Job& job) const {
    const u32 top = job.round * route_.part_rows + job.top;
    const u32 offset = course_.offset_of(job.round, job.part, job.top);
    each_run<Whole ? batch : 1>(
        job, [&](u32 row, u32 column) { return read<Whole>(route_.brought, top + row, column); },
        [&](u32 row, u32 column, Vector run) { spread(0, offset + within(row, column), run); });
  }

  /// In rank order, and rounded once.
  template <bool Whole>
  PEERLOOM_INLINE void sum(const Job& job) const {
    const char* const workspace = route_.workspaces[course_.rank()];
    const u32 first = course_.offset_of(job.round, 0, job.top);
    const u32 senders_apart = route_.part_rows * route_.row_bytes;
    const u32 offset = course_.offset_of(job.round, course_.ranks() + job.part, job.top);
    // The result of a reduce-scatter has this rank's rows alone.
    const u32 top = course_.first_row(job.round, Way::two_shot ? job.part : 0) + job.top;
    const auto part = [&](u32 sender, u32 row, u32 column) {
      return load<Vector>(workspace + (first + sender * senders_apart + within(row, column)));
    };
    constexpr u32 together = Plan::ranks < batch ? Plan::ranks : batch;
    struct Parts {
      Vector of[together];
    };
    const auto first_parts = [&](u32 row, u32 column) {
      Parts parts;
#pragma unroll
      for (u32 sender = 0; sender < together; ++sender) parts.of[sender] = part(sender, row, column);
      return parts;
    };
    each_run<Whole ? batch / together : 1>(job, first_parts, [&](u32 row, u32 column, const Parts& parts) {
      float sums[Values::length];
      const auto take = [&](Vector run, bool adds) {
#pragma unroll
        for (u32 e = 0; e < Values::length; ++e)
          sums[e] = adds ? sums[e] + Values::at(run, e) : Values::at(run, e);
      };
#pragma unroll
      for (u32 sender = 0; sender < together; ++sender) take(parts.of[sender], sender != 0);
#pragma unroll 4
      for (u32 sender = together; sender < Plan::ranks; ++sender) take(part(sender, row, column), true);
      const Vector run = Values::of([&](u32 e) { return sums[e]; });
      if constexpr (Way::two_shot) spread(1, offset + within(row, column), run);
      write<Whole>(course_.problem.d, top + row, column, finished<Whole>(column, run));
    });
  }

  template <bool Whole>
  PEERLOOM_INLINE void take_out(const Job& job) const {
    const char* const workspace = route_.workspaces[course_.rank()];
    const u32 first =
        course_.offset_of(job.round, Way::gathers ? job.part : course_.ranks() + job.part, job.top);
    const u32 top = course_.first_row(job.round, job.part) + job.top;
    each_run<Whole ? batch : 1>(
        job, [&](u32 row, u32 column) { return load<Vector>(workspace + (first + within(row, column))); },
        [&](u32 row, u32 column, Vector run) {
          if (Way::gathers) return write<Whole>(route_.gathered, top + row, column, run);
          write<Whole>(course_.problem.d, top + row, column, finished<Whole>(column, run));
        });
  }

  /// Each rank applies its own bias, whoever has summed the row.
  template <bool Whole>
  PEERLOOM_INLINE Vector finished(u32 column, Vector sums) const {
    const Matrix& biases = course_.problem.bias;
    if (biases.data == nullptr && Plan::activation == Activation::none) return sums;
    const Vector bias = biases.data != nullptr ? read<Whole>(biases, 0, column) : Vector{0, 0};
    return Values::of(
        [&](u32 e) { return activated<Plan::activation>(Values::at(sums, e) + Values::at(bias, e)); });
  }

  const Way& course_;
  const Route& route_;
  Crew crew_{};
};

}  // namespace peerloom::detail::gemm
