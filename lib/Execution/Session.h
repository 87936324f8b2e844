//===- Session.h - Calling one program again and again ----------*- C++ -*-===//
//
//   Expected<CallOptions> calls = Session::fitTo(interface, names, arguments);
//   FailureOr<Executable> made = compileSharded(module, {.calls = *calls});
//   auto session = Session::create(executable, names);
//   Expected<Execution> execution = (*session)->run(arguments);
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_EXECUTION_SESSION_H
#define SERRATE_LIB_EXECUTION_SESSION_H

#include "Execution/Cluster.h"
#include "Execution/HostCalls.h"
#include "Execution/StridedArray.h"

#include <pthread.h>

namespace serrate {

struct Executable;
struct Execution;
struct Interface;
class IdlePools;
class ThreadTeam;

/// Runs a CPU executable on threads. It keeps them between calls, but nothing
/// of the arguments. All sessions share the memory that their calls have freed.
/// One caller uses it at a time.
class Session {
public:
  using Arguments = llvm::ArrayRef<const StridedArray *>;

  /// How to compile a program so that it can be interrupted, and so that it
  /// reads arguments like these where they lie. It then takes others too.
  static llvm::Expected<CallOptions> fitTo(const Interface &interface,
                                           llvm::ArrayRef<std::string> names,
                                           Arguments examples);

  /// Messages call the arguments by their `names`.
  static llvm::Expected<std::unique_ptr<Session>>
  create(std::shared_ptr<const Executable> executable,
         std::vector<std::string> names);
  ~Session();

  /// Runs the program on arguments that must not change meanwhile, and joins
  /// its results in new memory. Many times a second this thread asks
  /// `shouldStop`, and if so the call fails as soon as every device has
  /// stopped. The session is still usable after an error.
  llvm::Expected<Execution>
  run(Arguments arguments, llvm::function_ref<bool()> shouldStop = nullptr);

  /// The same, but when nothing in the program can fail any more, this calls
  /// `decide`. Unless that calls its function, all arguments end up as they
  /// were. A result that has overwritten its argument is an empty
  /// `Array`.
  using Commit = llvm::function_ref<llvm::Expected<Execution>()>;
  llvm::Error run(Arguments arguments, llvm::function_ref<bool()> shouldStop,
                  llvm::function_ref<void(Commit)> decide);

  const Interface &getInterface() const;

  /// For the runs from now on. It may be empty.
  void setHostOps(const HostOps &ops);

  /// Waits for the devices' threads to end, as the destructor otherwise does.
  /// The session can't run afterwards.
  void endThreads();

  /// Gives the memory that calls have freed back to the system.
  static void releaseIdleMemory();

  /// The threads that are in `run` and wait for this one, a device of theirs.
  /// There are several if a device has itself run a session.
  static std::vector<pthread_t> getWaitingThreads();

private:
  class SessionCall;

  Session() = default;

  std::shared_ptr<const Executable> executable;
  std::vector<std::string> names;
  /// One for each argument, with all of its dimensions.
  std::vector<ArgumentLayout> layouts;
  Contexts contexts;
  std::unique_ptr<ThreadTeam> team;
  std::shared_ptr<IdlePools> idlePools;
};

} // namespace serrate

#endif // SERRATE_LIB_EXECUTION_SESSION_H
