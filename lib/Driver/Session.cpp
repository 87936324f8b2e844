//===- Session.cpp - Calling one program again and again ------------------===//

#include "Driver/Session.h"

#include "Driver/Executable.h"
#include "Driver/Join.h"
#include "Driver/ThreadTeam.h"
#include "Runtime/StridedCopy.h"

using namespace llvm;
using namespace serrate;
using runtime::Port;

static char *findCorner(const StridedArray &whole, const layout::Box &box) {
  int64_t offset = 0;
  for (auto [range, stride] : zip_equal(box, whole.strides))
    offset += range.begin * stride;
  return static_cast<char *>(whole.data.get()) +
         offset * whole.type.getElementBytes();
}

/// The loops that copy `box` into row-major order.
static std::vector<runtime::CopyDimension> getLoops(const StridedArray &whole,
                                                    const layout::Box &box) {
  std::vector<runtime::CopyDimension> loops(box.size());
  int64_t stride = 1;
  for (size_t dim = box.size(); dim-- > 0; stride *= box[dim].size())
    loops[dim] = {box[dim].size(), stride, whole.strides[dim]};
  return loops;
}

static void copyOut(const StridedArray &whole, const layout::Box &box,
                    void *output) {
  if (layout::volume(box) > 0)
    runtime::copyStrided(output, findCorner(whole, box),
                         whole.type.getElementBytes(), getLoops(whole, box));
}

/// Shares the memory of `whole` if the box is row-major and aligned there.
static Expected<Array> getBox(const StridedArray &whole,
                              const layout::Box &box) {
  ArrayType type = whole.type.withShapeOf(box);
  bool isInPlace =
      layout::volume(box) > 0 &&
      isAddrAligned(Align(type.getElementBytes()), whole.data.get()) &&
      all_of(getLoops(whole, box), [](runtime::CopyDimension loop) {
        return loop.size == 1 || loop.toStride == loop.fromStride;
      });
  if (isInPlace)
    return Array(type, {whole.data, findCorner(whole, box)});
  Expected<Array> copy = Array::allocate(type);
  if (copy)
    copyOut(whole, box, copy->getData());
  return copy;
}

static Expected<Array> getShard(const Port &port, const StridedArray &whole,
                                ArrayRef<layout::Cut> cuts, int64_t device) {
  layout::Box box = layout::boxOf(whole.type.shape, cuts, device);
  if (!port.isLocal && port.partial.empty())
    return getBox(whole, box);
  Expected<Array> shard = Array::allocate(whole.type.withShapeOf(box));
  auto read = [&](const layout::Box &part, void *output) {
    copyOut(whole, part, output);
    return true;
  };
  if (shard)
    runtime::readShard(port, whole.type.shape, cuts, device,
                       runtime::Terms::Plain, read, shard->getData());
  return shard;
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

Expected<std::unique_ptr<Session>>
Session::create(std::shared_ptr<const Executable> executable,
                std::vector<std::string> names) {
  const runtime::Signature &signature = executable->interface.signature;
  assert(executable->target == Target::Cpu &&
         names.size() == signature.arguments.size());
  std::unique_ptr<Session> session(new Session());
  for (std::string &name : names)
    session->arguments.push_back({std::move(name)});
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

Error Session::bind(size_t index, StridedArray whole) {
  unbind(index);
  const Port &port = executable->interface.signature.arguments[index];
  ArrayType wanted = getArrayType(port, executable->interface.arguments[index]);
  if (!whole.type.hasElementsOf(wanted) || !port.accepts(whole.type.shape) ||
      !whole.type.getBytes())
    return makeError("{0} is {1}, but the program takes {2}{3}",
                     arguments[index].name, whole.type.toString(),
                     wanted.getDtypeName(), runtime::formatShape(port));
  arguments[index].whole = std::move(whole);
  return Error::success();
}

void Session::unbind(size_t index) {
  arguments[index].whole.reset();
  arguments[index].shards.clear();
}

Error Session::split(size_t index) {
  const runtime::Signature &signature = executable->interface.signature;
  const Port &port = signature.arguments[index];
  const StridedArray &whole = *arguments[index].whole;

  std::vector<Array> rows;
  std::vector<SerrateTensor> wholes;
  for (size_t holder : findRowHolders(signature.arguments, index)) {
    const StridedArray &given = *arguments[holder].whole;
    if (Error error =
            getBox(given, given.type.getBox()).moveInto(rows.emplace_back()))
      return error;
    wholes.resize(arguments.size());
    wholes[holder] = rows.back().getTensor();
  }
  std::vector<layout::Cut> cuts;
  std::string message;
  if (!runtime::cutArgument(signature, index, whole.type.shape, wholes.data(),
                            cuts, message)) {
    // The runtime knows the arguments only by number.
    StringRef rest = message;
    size_t culprit = 0;
    if (rest.consume_front("argument ") && !rest.consumeInteger(10, culprit))
      return makeError("{0}{1}", arguments[culprit].name, rest);
    return createStringError(message);
  }

  std::vector<Array> shards(signature.deviceCount);
  for (auto [device, shard] : enumerate(shards)) {
    size_t first = port.getFirstReplica(device);
    if (first != device)
      shard = shards[first];
    else if (Error error = getShard(port, whole, cuts, device).moveInto(shard))
      return error;
  }
  arguments[index].shards = std::move(shards);
  return Error::success();
}

Expected<std::vector<Array>> Session::run() {
  const runtime::Signature &signature = executable->interface.signature;
  SmallVector<size_t> stale;
  for (auto [index, argument] : enumerate(arguments)) {
    if (!argument.whole)
      return makeError("{0} is missing", argument.name);
    auto isNew = [&](size_t other) { return arguments[other].shards.empty(); };
    if (isNew(index) ||
        any_of(findRowHolders(signature.arguments, index), isNew))
      stale.push_back(index);
  }
  // All of them first, so that a failure leaves none cut by old rows.
  for (size_t index : stale)
    arguments[index].shards.clear();
  for (size_t index : stale)
    if (Error error = split(index))
      return error;

  std::vector<std::vector<SerrateTensor>> results(contexts.size());
  team->run([&](size_t device) {
    std::vector<SerrateTensor> given;
    given.reserve(arguments.size() + signature.sizes.size());
    for (const Argument &argument : arguments)
      given.push_back(argument.shards[device].getTensor());
    for (auto [argument, dimension] : signature.sizes)
      given.push_back({&arguments[argument].whole->type.shape[dimension]});
    results[device].resize(signature.results.size());
    if (serrate_call(contexts[device].get(), executable->program.entry,
                     given.data(), results[device].data()) != SERRATE_OK)
      results[device].clear();
  });
  if (StringRef message = serrate_error_message(contexts.front().get());
      !message.empty())
    return createStringError(message);

  Expected<std::vector<Array>> joined = join(results);
  for (auto [context, own] : zip_equal(contexts, results))
    for (const SerrateTensor &result : own)
      serrate_free(context.get(), result.data);
  return joined;
}

Expected<std::vector<Array>>
Session::join(ArrayRef<std::vector<SerrateTensor>> results) const {
  const Interface &interface = executable->interface;
  auto joinOne = [&](size_t index) -> Expected<Array> {
    const Port &port = interface.signature.results[index];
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
  };
  std::vector<Array> joined(interface.results.size());
  for (auto [index, whole] : enumerate(joined))
    if (Error error = joinOne(index).moveInto(whole))
      return makeError("result {0} {1}", index, toString(std::move(error)));
  return joined;
}
