#include "ops/trace.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <vector>

#include "base/file.hpp"
#include "base/text.hpp"
#include "group/rank_set.hpp"
#include "group/survey.hpp"
#include "plan/file/json.hpp"

namespace peerloom::ops {
namespace {

using group::Call;

constexpr std::string_view first_line =
    "[{\"ph\":\"M\",\"name\":\"peerloom_trace\",\"pid\":0,\"args\":{\"version\":1}},\n";
constexpr std::size_t most_pending_bytes = 1 << 20;
constexpr std::int64_t long_call_ns = 250'000'000;

/// On the clock that hosts have in common, as far as they have one.
std::int64_t now_ns() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::string as_microseconds(std::int64_t ns) { return fmt::format("{}.{:03}", ns / 1000, ns % 1000); }

/// So that only one rank writes the first line. The others are appended, which needs no lock.
class FileLock {
 public:
  explicit FileLock(const Descriptor& file) : file_(file) { ::flock(file.get(), LOCK_EX); }
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock() { ::flock(file_.get(), LOCK_UN); }

 private:
  const Descriptor& file_;
};

std::string cannot_write(const std::string& path) {
  return fmt::format("cannot write the trace {}: {}", quote(path), std::generic_category().message(errno));
}

/// Other calls log only the meetings that they are made of.
bool is_logged_whole(const Call& call) {
  using enum Call::Kind;
  return std::ranges::count(std::array{collective, scaled, uneven, custom, matmul, rms_norm}, call.kind) != 0;
}

}  // namespace

Trace::Trace(const group::Member& member, std::string path)
    : member_(member),
      path_(std::move(path)),
      job_rank_(member.rank_in_job(member.rank())),
      file_(::open(path_.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK, 0666)) {
  if (!file_) throw InvalidArgument(cannot_write(path_));
  std::vector<int> ranks(static_cast<std::size_t>(member.size()));
  for (int peer = 0; int& rank : ranks) rank = member.rank_in_job(peer++);
  group_ = format_ranks(ranks);

  const FileLock lock(file_);
  std::string start(first_line.size(), '\0');
  const ssize_t length = ::pread(file_.get(), start.data(), start.size(), 0);
  if (length < 0 || (length == 0 && !write_all(file_, first_line)))
    throw InvalidArgument(cannot_write(path_));
  if (length != 0 && start != first_line)
    throw InvalidArgument(fmt::format("{} is there already, and is no trace of Peerloom's", quote(path_)));
  // Perfetto takes process 0 for the kernel's.
  pending_ = fmt::format(R"({{"ph":"M","name":"process_name","pid":{},"args":{{"name":"rank {}"}}}},)"
                         "\n",
                         job_rank_ + 1, job_rank_);
}

void Trace::write() {
  if (file_ && !pending_.empty() && !write_all(file_, pending_)) {
    log(member_.settings().log, LogLevel::warning, member_.rank(), cannot_write(path_));
    file_ = Descriptor();
  }
  pending_.clear();
}

void Trace::flush() noexcept {
  const std::scoped_lock lock(mutex_);
  for (Span* span : open_) {
    if (now_ns() - span->start_ns_ >= long_call_ns && !std::exchange(span->announced_, true))
      pending_ += span->event('B', as_microseconds(span->start_ns_), span->progress());
  }
  write();
}

std::string Trace::Span::event(char phase, std::string_view times, std::string_view details) const {
  return fmt::format(R"({{"ph":"{}","name":"{}","pid":{},"tid":{},"ts":{},"args":{{"group":"{}"{}}}}},)"
                     "\n",
                     phase, function_, trace_.job_rank_ + 1, thread_, times, trace_.group_, details);
}

std::string Trace::Span::logged_call() const {
  const group::CallLog& log = trace_.member_.board().seat(trace_.member_.rank()).log;
  const Call call = log.latest() != calls_before_ ? log.find(log.latest()).value_or(Call{}) : Call{};
  return is_logged_whole(call) ? fmt::format(R"(,"call":"{}")", describe(call)) : "";
}

std::string Trace::Span::progress() const {
  const group::Member& member = trace_.member_;
  const group::Stall stall = group::current_stall(member, member.rank());
  if (!stall) return logged_call();
  std::vector<int> awaited = group::ranks_in(stall.ranks);
  for (int& rank : awaited) rank = member.rank_in_job(rank);
  return fmt::format(R"(,"call":"{}","waiting for":"{}")", describe(stall.call),
                     awaited.empty() ? "any rank" : format_ranks(awaited));
}

Trace::Span::Span(Trace& trace, std::string_view function)
    : trace_(trace),
      function_(function),
      calls_before_(trace.member_.board().seat(trace.member_.rank()).log.latest()),
      start_ns_(now_ns()),
      exceptions_(std::uncaught_exceptions()),
      thread_(::gettid()) {
  if (trace.member_.forked()) return;
  const std::scoped_lock lock(trace_.mutex_);
  trace_.open_.push_back(this);
}

Trace::Span::~Span() {
  const group::Member& member = trace_.member_;
  if (member.forked()) return;
  const std::int64_t length = std::max<std::int64_t>(now_ns() - start_ns_, 0);
  std::string details = logged_call();
  const bool throws = std::uncaught_exceptions() > exceptions_;
  if (throws) {
    details +=
        R"(,"error":)" +
        plan::json::literal(member.board().failed() ? member.board().failure().text.data() : "refused");
  }
  const std::scoped_lock lock(trace_.mutex_);
  std::erase(trace_.open_, this);
  trace_.pending_ +=
      announced_ ? event('E', as_microseconds(start_ns_ + length), details)
                 : event('X', as_microseconds(start_ns_) + R"(,"dur":)" + as_microseconds(length), details);
  // After an error the program may be about to end.
  if (throws || trace_.pending_.size() > most_pending_bytes) trace_.write();
}

}  // namespace peerloom::ops
