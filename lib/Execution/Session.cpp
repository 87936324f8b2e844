//===- Session.cpp - Calling one program again and again ------------------===//

#include "Execution/Session.h"

#include "Execution/Executable.h"
#include "Execution/IdlePools.h"
#include "Execution/Join.h"
#include "Execution/ThreadTeam.h"
#include "Execution/UndoLog.h"
#include "Runtime/Context.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace llvm;
using namespace serrate;
using runtime::Port;

static Error checkArguments(const Interface &interface,
                            ArrayRef<std::string> names,
                            Session::Arguments arguments) {
  if (arguments.size() != names.size())
    return makeError("the program takes {0} arguments, not {1}", names.size(),
                     arguments.size());
  for (auto [name, port, details, given] :
       zip_equal(names, interface.signature.arguments, interface.arguments,
                 arguments)) {
    ArrayType wanted = getArrayType(port, details);
    if (!given->type.hasElementsOf(wanted) ||
        !port.accepts(given->type.shape) || !given->type.getBytes())
      return makeError("{0} is {1}, but the program takes {2}{3}", name,
                       given->type.toString(), wanted.getDtypeName(),
                       runtime::formatShape(port));
  }
  return Error::success();
}

/// The arguments whose offsets or lengths say where this one is cut.
static SmallVector<size_t> findRowHolders(ArrayRef<Port> ports, size_t index) {
  SmallVector<size_t> holders;
  for (const runtime::PortDimension &dim : ports[index].dims)
    for (auto holder = dim.rowsArgument; holder;
         holder = ports[*holder].withinArgument)
      holders.push_back(*holder);
  return holders;
}

/// Shares the memory of `whole` if that is row-major.
static Expected<Array> getRowMajor(const StridedArray &whole) {
  layout::Box box = whole.type.getBox();
  ArgumentLayout stored = getRowMajorLayout(box.size());
  if (std::optional<ShardView> view = viewBox(whole, box, stored))
    return Array(whole.type, {whole.data, view->data});
  Expected<Array> copy = Array::allocate(whole.type);
  if (copy)
    packBox(whole, box, stored, copy->getData());
  return copy;
}

static SerrateStatus meet(SerrateContext &context) {
  std::array<int64_t, 3> allDevices{1, 1, context.deviceCount};
  return serrate_all_reduce(&context, allDevices.data(), 0, nullptr, nullptr,
                            nullptr);
}

/// One run of a session, from cutting the arguments to joining the results.
class Session::SessionCall {
public:
  SessionCall(Session &session, Arguments arguments,
              function_ref<bool()> shouldStop)
      : session(session), interface(session.executable->interface),
        signature(interface.signature), arguments(arguments),
        shouldStop(shouldStop), cuts(arguments.size()),
        shards(arguments.size()), toCopy(signature.deviceCount),
        results(signature.deviceCount), figures(signature.deviceCount),
        undoLogs(signature.deviceCount), wholes(signature.results.size()) {
    session.idlePools->lend(session.contexts);
    for (const auto &context : session.contexts) {
      marks.push_back(context->pool.mark());
      context->awaitDestinations = [this, &own = *context] {
        return awaitDestinations(own);
      };
      context->keepOldEntries = [this, &own = *context](void *first,
                                                        const int64_t *box,
                                                        bool isShared) {
        if (!undoLogs[own.deviceIndex].keep(first, box))
          return own.fail(SERRATE_OUT_OF_MEMORY, "out of memory");
        return isShared ? meet(own) : SERRATE_OK;
      };
    }
  }

  ~SessionCall() {
    for (const UndoLog &log : undoLogs)
      log.undo();
    for (auto [context, mark] : zip_equal(session.contexts, marks)) {
      context->pool.freeAllSince(mark);
      context->isInterrupted = false;
    }
    session.idlePools->takeBack(session.contexts);
  }

  Error run(function_ref<void(Commit)> decide);

  /// The call of which this thread is a device, if there is one.
  static thread_local const SessionCall *current;
  const pthread_t caller = pthread_self();
  const SessionCall *const outer = current;

private:
  struct KeptShard {
    layout::Box box;
    ShardView view;
  };

  Error cut(size_t index);
  void findShards(size_t index);
  /// `step` makes a call of the runtime, so that all devices share a failure.
  void runOnDevices(function_ref<void(SerrateContext &)> step,
                    function_ref<void()> ifPaused = nullptr);
  Error takeFailure() const;
  void watchDevices();
  SerrateStatus copyShards(SerrateContext &context);
  void callEntry(SerrateContext &context);
  SerrateStatus awaitDestinations(SerrateContext &context);
  Error placeResult(size_t index);
  Expected<Array> join(size_t index) const;
  Expected<Execution> collect(double seconds);

  Session &session;
  const Interface &interface;
  const runtime::Signature &signature;
  Arguments arguments;
  function_ref<bool()> shouldStop;
  std::atomic<bool> isStopped = false;

  /// By argument.
  std::vector<std::vector<layout::Cut>> cuts;
  /// By argument and device. Only the first of several replicas has one.
  std::vector<std::vector<KeptShard>> shards;
  /// By device: the arguments that it must copy, its results, and the moment
  /// from which the blocks of its pool are this call's.
  std::vector<std::vector<size_t>> toCopy;
  std::vector<std::vector<SerrateTensor>> results;
  std::vector<uint64_t> marks;
  /// By device, from `measureCall`.
  std::vector<std::vector<double>> figures;
  /// By device, until the call has succeeded.
  std::vector<UndoLog> undoLogs;
  /// By result.
  std::vector<Array> wholes;
};

thread_local const Session::SessionCall *Session::SessionCall::current =
    nullptr;

Error Session::SessionCall::run(function_ref<void(Commit)> decide) {
  for (size_t index : seq(arguments.size())) {
    if (Error error = cut(index))
      return error;
    findShards(index);
  }
  // Replicas share a copy, so all copies are made before any device starts.
  if (any_of(toCopy, [](const auto &own) { return !own.empty(); })) {
    runOnDevices([&](SerrateContext &context) {
      runtime::callTogether(&context, [&] { return copyShards(context); });
    });
    if (Error error = takeFailure())
      return error;
  }
  auto start = std::chrono::steady_clock::now();
  auto finish = [&] {
    return collect(
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
            .count());
  };
  bool isDecided = false;
  runOnDevices([&](SerrateContext &context) { callEntry(context); },
               [&] {
                 isDecided = true;
                 decide([&]() -> Expected<Execution> {
                   session.team->resume();
                   if (Error error = takeFailure())
                     return error;
                   return finish();
                 });
               });
  if (isDecided)
    return Error::success();
  if (Error error = takeFailure())
    return error;
  decide(finish);
  return Error::success();
}

Expected<Execution> Session::SessionCall::collect(double seconds) {
  undoLogs.clear();
  Execution execution;
  execution.seconds = seconds;
  for (ArrayRef<double> numbers : figures)
    execution.addDevice(interface, numbers);
  std::vector<bool> isOverwritten(arguments.size());
  for (auto [index, details] : enumerate(interface.results)) {
    if (std::optional<unsigned> argument = details.delivery.argument)
      isOverwritten[*argument] = true;
    if (!details.delivery)
      if (Error error = join(index).moveInto(wholes[index]))
        return makeError("result {0} {1}", index, toString(std::move(error)));
  }
  for (auto [device, copied] : enumerate(toCopy))
    for (size_t index : copied)
      if (const KeptShard &shard = shards[index][device]; isOverwritten[index])
        unpackBox(*arguments[index], shard.box, session.layouts[index],
                  shard.view.data);
  execution.results = std::move(wholes);
  return execution;
}

Error Session::SessionCall::placeResult(size_t index) {
  const Port &port = signature.results[index];
  Expected<ResultBoxes> placed =
      placeShards(port, signature.deviceCount, [&](int64_t device) {
        const SerrateTensor &shard = results[device][index];
        return ArrayRef(shard.shape, shard.rank);
      });
  if (!placed)
    return placed.takeError();
  ArrayType type = getArrayType(port, interface.results[index], placed->shape);
  if (Error error = allocateResult(type).moveInto(wholes[index]))
    return error;
  for (auto [own, box] : zip_equal(results, placed->boxes)) {
    int64_t offset = 0;
    for (auto [range, size] : zip_equal(box, type.shape))
      offset = offset * size + range.begin;
    own[index].data =
        static_cast<char *>(wholes[index].getData()) +
        (layout::volume(box) > 0 ? offset * type.getElementBytes() : 0);
    copy(type.shape, own[index].shape);
  }
  return Error::success();
}

/// The first device does it for all, between two meetings.
SerrateStatus Session::SessionCall::awaitDestinations(SerrateContext &context) {
  if (SerrateStatus status = meet(context))
    return status;
  if (context.deviceIndex != 0)
    return meet(context);
  if (any_of(interface.results,
             [](const PortDetails &each) {
               return each.delivery.argument.has_value();
             }) &&
      !session.team->pause())
    return context.fail(SERRATE_INVALID_ARGUMENT, runtime::interruptedMessage);
  for (auto [index, details] : enumerate(interface.results))
    if (details.delivery && !details.delivery.argument)
      if (Error error = placeResult(index))
        return context.fail(
            SERRATE_INVALID_ARGUMENT,
            formatv("result {0} {1}", index, toString(std::move(error))));
  return meet(context);
}

Error Session::SessionCall::cut(size_t index) {
  std::vector<Array> rows;
  std::vector<SerrateTensor> wholes;
  for (size_t holder : findRowHolders(signature.arguments, index)) {
    if (Error error =
            getRowMajor(*arguments[holder]).moveInto(rows.emplace_back()))
      return error;
    wholes.resize(arguments.size());
    wholes[holder] = rows.back().getTensor();
  }
  std::string message;
  if (runtime::cutArgument(signature, index, arguments[index]->type.shape,
                           wholes.data(), cuts[index], message))
    return Error::success();
  // The runtime knows the arguments only by number.
  StringRef rest = message;
  size_t culprit = 0;
  if (rest.consume_front("argument ") && !rest.consumeInteger(10, culprit))
    return makeError("{0}{1}", session.names[culprit], rest);
  return createStringError(message);
}

void Session::SessionCall::findShards(size_t index) {
  const Port &port = signature.arguments[index];
  const StridedArray &whole = *arguments[index];
  shards[index].resize(signature.deviceCount);
  for (auto [device, shard] : enumerate(shards[index])) {
    if (port.getFirstReplica(device) != static_cast<int64_t>(device))
      continue;
    shard.box = layout::boxOf(whole.type.shape, cuts[index], device);
    std::optional<ShardView> view;
    if (!port.isLocal && port.partial.empty())
      view = viewBox(whole, shard.box, session.layouts[index]);
    if (view)
      shard.view = std::move(*view);
    else
      toCopy[device].push_back(index);
  }
}

void Session::SessionCall::runOnDevices(
    function_ref<void(SerrateContext &)> step, function_ref<void()> ifPaused) {
  session.team->run(
      [&](size_t device) {
        SaveAndRestore<const SessionCall *> inside(current, this);
        step(*session.contexts[device]);
      },
      [&] {
        watchDevices();
        if (!isStopped && session.team->hasPaused())
          ifPaused();
      });
}

Error Session::SessionCall::takeFailure() const {
  if (isStopped)
    return createStringError(runtime::interruptedMessage);
  if (const SerrateContext &first = *session.contexts.front(); first.status)
    return createStringError(first.message);
  return Error::success();
}

/// A device that fails on its flag releases those that wait for it in a
/// collective. A call that a device has made stops with that device's own.
void Session::SessionCall::watchDevices() {
  constexpr std::chrono::milliseconds interval(20);
  while (!isStopped && !session.team->waitFor(interval))
    isStopped = (outer && outer->isStopped) || (shouldStop && shouldStop());
  if (isStopped)
    for (const auto &context : session.contexts)
      context->isInterrupted = true;
}

SerrateStatus Session::SessionCall::copyShards(SerrateContext &context) {
  for (size_t index : toCopy[context.deviceIndex]) {
    const StridedArray &whole = *arguments[index];
    KeptShard &shard = shards[index][context.deviceIndex];
    void *copy = serrate_allocate(&context, layout::volume(shard.box) *
                                                whole.type.getElementBytes());
    if (!copy)
      return context.status;
    auto read = [&](const layout::Box &box, void *output) {
      packBox(whole, box, session.layouts[index], output);
      return true;
    };
    const Port &port = signature.arguments[index];
    if (!port.isLocal && port.partial.empty()) {
      shard.view = packBox(whole, shard.box, session.layouts[index], copy);
      continue;
    }
    runtime::readShard(port, whole.type.shape, cuts[index], context.deviceIndex,
                       runtime::Terms::Plain, read, copy);
    shard.view = {copy};
  }
  return SERRATE_OK;
}

void Session::SessionCall::callEntry(SerrateContext &context) {
  std::vector<SerrateTensor> given;
  given.reserve(arguments.size() + signature.sizes.size() + 1);
  std::vector<int64_t> strides;
  for (auto [port, all] : zip_equal(signature.arguments, shards)) {
    const auto &[box, view] = all[port.getFirstReplica(context.deviceIndex)];
    given.push_back({view.data, std::ssize(box)});
    transform(box, given.back().shape,
              [](layout::Range range) { return range.size(); });
    append_range(strides, view.strides);
  }
  for (auto [argument, dimension] : signature.sizes)
    given.push_back(
        {const_cast<int64_t *>(&arguments[argument]->type.shape[dimension])});
  given.push_back({strides.data()});

  std::vector<SerrateTensor> &own = results[context.deviceIndex];
  own.resize(signature.results.size());
  serrate_call(&context, session.executable->program.entry, given.data(),
               own.data());
  figures[context.deviceIndex] = measureCall(interface, context, given, own);
}

Expected<Array> Session::SessionCall::join(size_t index) const {
  const Port &port = signature.results[index];
  Joiner joiner(port);
  for (auto [device, own] : enumerate(results)) {
    const SerrateTensor &shard = own[index];
    ArrayType type = getArrayType(port, interface.results[index],
                                  {shard.shape, shard.shape + shard.rank});
    std::shared_ptr<void> borrowed(std::shared_ptr<void>(), shard.data);
    if (Error error = joiner.add(device, Array(type, borrowed)))
      return error;
  }
  return joiner.join();
}

Expected<CallOptions> Session::fitTo(const Interface &interface,
                                     ArrayRef<std::string> names,
                                     Arguments examples) {
  if (Error error = checkArguments(interface, names, examples))
    return error;
  CallOptions calls{.isInterruptible = true};
  for (auto [port, example] : zip(interface.signature.arguments, examples))
    calls.layouts.push_back(chooseLayout(port, *example));
  return calls;
}

Expected<std::unique_ptr<Session>>
Session::create(std::shared_ptr<const Executable> executable,
                std::vector<std::string> names) {
  const runtime::Signature &signature = executable->interface.signature;
  assert(executable->target == Target::Cpu &&
         names.size() == signature.arguments.size());
  std::unique_ptr<Session> session(new Session());
  session->names = std::move(names);
  session->idlePools = IdlePools::getForSession();
  session->layouts = executable->calls.layouts;
  session->layouts.resize(signature.arguments.size());
  for (auto [stored, port] : zip(session->layouts, signature.arguments))
    if (stored.empty())
      stored = getRowMajorLayout(port.dims.size());
  if (Error error = createThreadCluster()
                        ->createContexts(signature.deviceCount, 0)
                        .moveInto(session->contexts))
    return error;
  if (Error error =
          ThreadTeam::start(signature.deviceCount).moveInto(session->team))
    return error;
  session->executable = std::move(executable);
  return session;
}

Session::~Session() = default;

Error Session::run(Arguments arguments, function_ref<bool()> shouldStop,
                   function_ref<void(Commit)> decide) {
  if (Error error = checkArguments(executable->interface, names, arguments))
    return error;
  return SessionCall(*this, arguments, shouldStop).run(decide);
}

Expected<Execution> Session::run(Arguments arguments,
                                 function_ref<bool()> shouldStop) {
  std::optional<Expected<Execution>> outcome;
  if (Error error = run(arguments, shouldStop,
                        [&](Commit commit) { outcome.emplace(commit()); }))
    return error;
  return std::move(outcome).value();
}

const Interface &Session::getInterface() const { return executable->interface; }

void Session::setHostOps(const HostOps &ops) {
  for (const auto &context : contexts)
    serrate::setHostOps(*context, ops);
}

void Session::releaseIdleMemory() { IdlePools::get().clear(); }

void Session::endThreads() { team.reset(); }

std::vector<pthread_t> Session::getWaitingThreads() {
  std::vector<pthread_t> threads;
  for (const SessionCall *call = SessionCall::current; call; call = call->outer)
    threads.push_back(call->caller);
  return threads;
}
