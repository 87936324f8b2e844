//===- Limits.cpp - Running out of memory, stack or disk ------------------===//

#include "Support/Limits.h"

#include "Support/Files.h"

#include "llvm/Support/Signals.h"
#include "llvm/Support/WithColor.h"

#include <atomic>
#include <csignal>
#include <cstring>

#include <malloc.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

using namespace llvm;

/// The lower of `ulimit -v` and `ulimit -d`, which count memory that is only
/// reserved.
static rlim_t getMemoryLimit() {
  rlim_t bytes = RLIM_INFINITY;
  for (auto resource : {RLIMIT_AS, RLIMIT_DATA})
    if (rlimit limit{}; getrlimit(resource, &limit) == 0)
      bytes = std::min(bytes, limit.rlim_cur);
  return bytes;
}

/// Under a limit, the stack leaves most of the room to the heap.
static size_t chooseStackBytes() {
  return std::clamp<rlim_t>(getMemoryLimit() / 16, 8 << 20, 512 << 20);
}

Expected<int> serrate::runOnLargeStack(function_ref<Expected<int>()> run) {
  struct Job {
    function_ref<Expected<int>()> run;
    std::optional<Expected<int>> status;
  } job{run};
  auto work = [](void *given) -> void * {
    auto *own = static_cast<Job *>(given);
    own->status.emplace(own->run());
    return nullptr;
  };
  // Not llvm::thread, which aborts if it can't start.
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, chooseStackBytes());
  pthread_t thread;
  int failure = pthread_create(&thread, &attributes, work, &job);
  pthread_attr_destroy(&attributes);
  if (failure != 0)
    return createStringError("out of memory or threads: cannot start a thread");
  pthread_join(thread, nullptr);
  return std::move(*job.status);
}

static StringRef commandName;
static struct sigaction crashHandlers[NSIG];

/// This allocates nothing, and is safe within a signal's handler.
[[noreturn]] static void exitWithError(StringRef message) {
  static std::atomic_flag isExiting;
  while (isExiting.test_and_set())
    pause();
  for (StringRef part : {commandName, StringRef(": error: "), message})
    std::ignore = write(STDERR_FILENO, part.data(), part.size());
  sys::RunInterruptHandlers();
  _exit(1);
}

[[noreturn]] static void exitOutOfMemory() { exitWithError("out of memory\n"); }

/// MLIR uses the null that a failed `malloc` gives, and the C++ library aborts
/// when it can't start a thread. Only `errno` tells those from a bug.
static void handleCrash(int number, siginfo_t *info, void *) {
  if (errno == ENOMEM)
    exitOutOfMemory();
  sigaction(number, &crashHandlers[number], nullptr);
  // A fault happens again by itself, but a signal that was sent does not.
  if (info->si_code <= 0)
    raise(number);
}

void serrate::reportLimitsAsErrors(StringLiteral command) {
  commandName = command;
  // Each thread's own arena would reserve 64 MiB or more of the limit.
  if (getMemoryLimit() != RLIM_INFINITY)
    mallopt(M_ARENA_MAX, 1);
  install_bad_alloc_error_handler(
      [](void *, const char *, bool) { exitOutOfMemory(); });
  struct sigaction action{};
  action.sa_sigaction = handleCrash;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (int number : {SIGSEGV, SIGABRT})
    sigaction(number, &action, &crashHandlers[number]);
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGXCPU, [](int) { exitWithError("out of processor time\n"); });
}

int serrate::finishCommand(StringRef command, Expected<int> status) {
  int code = status ? *status : 1;
  handleAllErrors(joinErrors(status.takeError(), flushStandardOutput()),
                  [&](const ErrorInfoBase &error) {
                    WithColor::error(errs(), command)
                        << error.message() << "\n";
                    code = 1;
                  });
  // LLVM would abort at exit on a stream that has failed.
  errs().clear_error();
  // At exit OpenBLAS waits for its threads, and one that could not get its
  // buffer keeps on trying for ever.
  if (getMemoryLimit() != RLIM_INFINITY)
    _exit(code);
  return code;
}
