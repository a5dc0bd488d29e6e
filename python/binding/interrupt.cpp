#include "interrupt.hpp"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <csignal>
#include <thread>

namespace peerloom::python {
namespace {

using namespace std::chrono_literals;

// Python runs its handlers only between the main thread's instructions. So a handler in front of Python's
// notes which wait the signal has hit, and a thread ends that wait.

/// Odd while the main thread waits.
std::atomic<std::uint64_t> wait_number = 0;
std::atomic<std::uint64_t> interrupted_wait = 0;
std::atomic<bool> interrupted_twice = false;
std::atomic<void (*)(int)> pythons_handler = nullptr;

// These are guarded by the GIL.
Group* waiting = nullptr;
bool patient = false;
unsigned long main_thread = 0;
bool watching = false;

void on_signal(int number) {
  const std::uint64_t wait = wait_number.load();
  interrupted_twice = interrupted_wait.exchange(wait) == wait;
  pythons_handler.load()(number);
}

void* library_of(void* function) {
  Dl_info info{};
  return ::dladdr(function, &info) != 0 ? info.dli_fbase : nullptr;
}

/// `signal.signal` removes the handler, as a notebook does for every cell.
void install_handler() {
  struct sigaction action {};
  ::sigaction(SIGINT, nullptr, &action);
  // Another library's handler may call the one that it has replaced, and the two would call each other.
  if (action.sa_handler == on_signal || library_of(reinterpret_cast<void*>(action.sa_handler)) !=
                                            library_of(reinterpret_cast<void*>(&PyErr_CheckSignals))) {
    return;
  }
  pythons_handler = action.sa_handler;
  action.sa_handler = on_signal;
  ::sigaction(SIGINT, &action, nullptr);
}

bool raises_keyboard_interrupt() {
  const nb::module_ signal = nb::module_::import_("signal");
  return signal.attr("getsignal")(SIGINT).is(signal.attr("default_int_handler"));
}

void watch() {
  sigset_t all;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_BLOCK, &all, nullptr);
  for (std::uint64_t looked_at = 0;;) {
    const std::uint64_t wait = wait_number.load();
    const bool interrupted = interrupted_wait.load() == wait;
    std::this_thread::sleep_for(100ms);
    if (wait % 2 == 0 || wait != wait_number.load() || (!interrupted && wait == looked_at)) continue;
    looked_at = wait;
    const nb::gil_scoped_acquire gil;
    const bool ends = interrupted && (interrupted_twice || (!patient && raises_keyboard_interrupt()));
    if (wait != wait_number.load()) continue;
    install_handler();
    if (ends) waiting->abort("it was interrupted (Ctrl-C)");
  }
}

}  // namespace

Interruptible::Interruptible(Group& group, Patience patience)
    : active_(PyThread_get_thread_ident() == main_thread && waiting == nullptr) {
  if (!active_) return;
  if (!watching) [[unlikely]] {
    install_handler();
    std::thread(watch).detach();
    watching = true;
  }
  waiting = &group;
  patient = patience == Patience::once;
  wait_number.store(wait_number.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
}

Interruptible::~Interruptible() {
  if (!active_) return;
  wait_number.store(wait_number.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  waiting = nullptr;
}

void Interruptible::set_up() {
  main_thread =
      nb::cast<unsigned long>(nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  ::pthread_atfork(nullptr, nullptr, [] {
    main_thread = PyThread_get_thread_ident();
    watching = false;
    waiting = nullptr;
    wait_number = (wait_number + 1) / 2 * 2;
  });
}

}  // namespace peerloom::python
