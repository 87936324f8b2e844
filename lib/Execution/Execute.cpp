//===- Execute.cpp - Splitting inputs, running devices, joining results ---===//

#include "Execution/Executable.h"
#include "Execution/Join.h"
#include "Runtime/Context.h"
#include "Runtime/Elements.h"
#include "serrate/Runtime/Cuda.h"

#include <chrono>
#include <mutex>
#include <numeric>

using namespace llvm;
using namespace serrate;
using runtime::Port;

namespace {

/// One device of this process.
struct LocalDevice {
  SerrateContext *context;
  std::vector<Array> arguments;
  /// These are in the context's pool.
  std::vector<Array> results;
  /// From `measureCall`.
  std::vector<double> figures;
};

Array borrow(ArrayType type, void *data) {
  return {std::move(type),
          std::shared_ptr<void>(std::shared_ptr<void>(), data)};
}

/// Gives the devices their shards. With one device it reads only that shard,
/// and the offsets that say where it lies.
class Splitter {
public:
  Splitter(const runtime::Signature &signature, ArraySource &inputs,
           runtime::Terms terms, MutableArrayRef<LocalDevice> devices)
      : signature(signature), inputs(inputs), terms(terms), devices(devices),
        types(signature.arguments.size()), rowHolders(types.size()),
        wholes(types.size()) {}

  Error run() {
    for (auto [index, port] : enumerate(signature.arguments)) {
      if (Error error = inputs.getType(index).moveInto(types[index]))
        return error;
      if (types[index].element != port.type ||
          !port.accepts(types[index].shape))
        return makeError("{0} is {1}, but the program takes {2}{3}",
                         inputs.getName(index), types[index].toString(),
                         getDtypeName(port.type), runtime::formatShape(port));
    }
    for (size_t index = 0; index < types.size(); ++index)
      if (Error error = split(index))
        return error;
    for (auto [argument, dimension] : signature.sizes)
      for (LocalDevice &device : devices)
        device.arguments.push_back(
            borrow({SERRATE_I64}, &types[argument].shape[dimension]));
    return Error::success();
  }

private:
  Error loadRows(std::optional<int64_t> index) {
    for (; index && !rowHolders[*index].getData();
         index = signature.arguments[*index].withinArgument) {
      if (Error error = inputs.read(*index).moveInto(rowHolders[*index]))
        return error;
      wholes[*index] = rowHolders[*index].getTensor();
    }
    return Error::success();
  }

  Error split(size_t index) {
    const Port &port = signature.arguments[index];
    const ArrayType &type = types[index];
    for (const runtime::PortDimension &dim : port.dims)
      if (Error error = loadRows(dim.rowsArgument))
        return error;
    std::vector<layout::Cut> cuts;
    std::string message;
    if (!runtime::cutArgument(signature, index, type.shape, wholes.data(), cuts,
                              message))
      return createStringError(message);

    Array whole;
    if (devices.size() > 1)
      if (Error error = inputs.read(index).moveInto(whole))
        return error;
    MemoryArrays inMemory({whole});
    Error failure = Error::success();
    auto read = [&](const layout::Box &box, void *output) {
      failure =
          joinErrors(std::move(failure),
                     whole.getData() ? inMemory.readBox(0, box, output)
                                     : inputs.readBox(index, box, output));
      return !failure;
    };

    // Arguments are only read, so replicas share theirs.
    std::map<int64_t, Array> shards;
    for (LocalDevice &device : devices) {
      int64_t first = port.getFirstReplica(device.context->deviceIndex);
      Array &shard = shards[first];
      if (!shard.getData()) {
        layout::Box box = layout::boxOf(type.shape, cuts, first);
        if (Error error =
                Array::allocate(type.withShapeOf(box)).moveInto(shard))
          return joinErrors(std::move(failure), std::move(error));
        if (!runtime::readShard(port, type.shape, cuts, first, terms, read,
                                shard.getData()))
          break;
      }
      device.arguments.push_back(shard);
    }
    return failure;
  }

  const runtime::Signature &signature;
  ArraySource &inputs;
  runtime::Terms terms;
  MutableArrayRef<LocalDevice> devices;
  std::vector<ArrayType> types;
  std::vector<Array> rowHolders;
  std::vector<SerrateTensor> wholes;
};

/// From the first device's start to the last one's end, for each repetition.
class Stopwatch {
public:
  using Clock = std::chrono::steady_clock;

  explicit Stopwatch(int64_t repeat)
      : starts(repeat, Clock::time_point::max()),
        ends(repeat, Clock::time_point::min()) {}

  void record(int64_t repetition, Clock::time_point start) {
    Clock::time_point end = Clock::now();
    std::scoped_lock lock(mutex);
    starts[repetition] = std::min(starts[repetition], start);
    ends[repetition] = std::max(ends[repetition], end);
  }

  double getSeconds(int64_t repetition) const {
    return std::chrono::duration<double>(ends[repetition] - starts[repetition])
        .count();
  }

private:
  std::mutex mutex;
  std::vector<Clock::time_point> starts, ends;
};

/// Runs `body` as a call: every device waits for the others, and shares their
/// failure.
bool callTogether(SerrateContext *context, function_ref<void()> body) {
  SerrateTensor closure{&body, 0, {}};
  auto entry = [](SerrateContext *own, const SerrateTensor *argument,
                  SerrateTensor *) {
    (*static_cast<function_ref<void()> *>(argument->data))();
    return own->status;
  };
  return serrate_call(context, entry, &closure, nullptr) == SERRATE_OK;
}

/// What one device's thread does. It leaves a failure in the context.
class DeviceRun {
public:
  DeviceRun(const Executable &executable, LocalDevice &device)
      : executable(executable), interface(executable.interface), device(device),
        context(device.context), results(interface.signature.results.size()) {}

  void run(const RunOptions &options, Stopwatch &stopwatch) {
    bool isFine = callTogether(context, [&] { prepareArguments(); });
    if (isFine && options.warmsUp) {
      isFine = call() && callTogether(context, [&] { freeResults(); });
      context->profile.clear();
    }
    for (int64_t repetition = 0; isFine && repetition < options.repeat;
         ++repetition) {
      if (repetition > 0 && !callTogether(context, [&] { freeResults(); }))
        return;
      // The first execution is slower, since it touches new memory.
      if (repetition == 1)
        context->profile.clear();
      auto start = Stopwatch::Clock::now();
      isFine = call();
      stopwatch.record(repetition, start);
      device.figures = measureCall(interface, *context, arguments, results);
    }
    if (isFine)
      callTogether(context, [&] { fetchResults(); });
  }

private:
  bool call() {
    return serrate_call(context, executable.program.entry, arguments.data(),
                        results.data()) == SERRATE_OK;
  }

  bool isOnGpu(ArrayRef<PortDetails> ports, size_t index) const {
    return executable.target == Target::Cuda && index < ports.size() &&
           !ports[index].isScalar;
  }

  void prepareArguments() {
    if (executable.target == Target::Cuda &&
        serrate_cuda_attach(context, SERRATE_CUDA_ANY_GPU))
      return;
    for (auto [index, array] : enumerate(device.arguments)) {
      void *&data = arguments.emplace_back(array.getTensor()).data;
      if (isOnGpu(interface.arguments, index) &&
          (serrate_cuda_allocate(context, array.getBytes(), &data) ||
           serrate_cuda_copy_to_device(context, data, array.getData(),
                                       array.getBytes())))
        return;
    }
  }

  void freeResults() {
    for (auto [index, result] : enumerate(results)) {
      if (isOnGpu(interface.results, index))
        serrate_cuda_free(context, result.data);
      else
        serrate_free(context, result.data);
    }
  }

  void fetchResults() {
    for (auto [index, result] : enumerate(results)) {
      ArrayType type = getArrayType(interface.signature.results[index],
                                    interface.results[index],
                                    {result.shape, result.shape + result.rank});
      void *data = result.data;
      if (isOnGpu(interface.results, index)) {
        data = serrate_allocate(context, *type.getBytes());
        if (!data ||
            serrate_cuda_copy_to_host(context, data, result.data,
                                      *type.getBytes()) ||
            serrate_cuda_free(context, result.data))
          return;
      }
      device.results.push_back(borrow(std::move(type), data));
    }
    for (auto [index, argument] : enumerate(arguments))
      if (isOnGpu(interface.arguments, index))
        serrate_cuda_free(context, argument.data);
  }

  const Executable &executable;
  const Interface &interface;
  LocalDevice &device;
  SerrateContext *context;
  std::vector<SerrateTensor> arguments;
  std::vector<SerrateTensor> results;
};

double getMedian(std::vector<double> values) {
  sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

/// Each device reports its figures, and each process its times, as one array of
/// numbers.
Error collectFigures(Cluster &cluster, const Interface &interface,
                     ArrayRef<LocalDevice> devices, const Stopwatch &stopwatch,
                     int64_t repeat, Execution &execution) {
  std::vector<std::vector<double>> figures(devices.size());
  std::vector<Array> reports;
  for (auto [device, own] : zip(devices, figures)) {
    own = device.figures;
    for (int64_t i = 0; reports.empty() && i < repeat; ++i)
      own.push_back(stopwatch.getSeconds(i));
    reports.push_back(borrow({SERRATE_F64, {std::ssize(own)}}, own.data()));
  }

  std::vector<double> seconds(repeat);
  Error error = cluster.collect(reports, [&](int64_t, const Array &report) {
    ArrayRef rest(reinterpret_cast<double *>(report.getData()), report.size());
    execution.addDevice(interface, rest);
    for (auto [longest, own] : zip(seconds, rest))
      longest = std::max(longest, own);
    return Error::success();
  });
  execution.seconds = getMedian(std::move(seconds));
  return cluster.agree(std::move(error));
}

std::vector<OpTime> getProfile(ArrayRef<LocalDevice> devices, int64_t repeat) {
  double executions = static_cast<double>(std::ssize(devices) *
                                          std::max<int64_t>(repeat - 1, 1));
  std::map<std::pair<StringRef, StringRef>, double> totals;
  for (const LocalDevice &device : devices)
    for (auto [site, seconds] : device.context->profile)
      totals[site] += seconds;
  std::vector<OpTime> profile;
  for (auto [site, seconds] : totals)
    profile.push_back(
        {site.first.str(), site.second.str(), seconds / executions});
  std::ranges::sort(profile, std::greater(), &OpTime::seconds);
  return profile;
}

Error joinResults(Cluster &cluster, ArrayRef<Port> ports,
                  ArrayRef<LocalDevice> devices, std::vector<Array> &results) {
  for (auto [index, port] : enumerate(ports)) {
    std::vector<Array> shards;
    for (const LocalDevice &device : devices)
      shards.push_back(device.results[index]);
    Joiner joiner(port);
    Error error = cluster.collect(shards, [&](int64_t device, Array shard) {
      return joiner.add(device, std::move(shard));
    });
    if (!error && cluster.isRoot())
      error = joiner.join().moveInto(results.emplace_back());
    if (Error agreed = cluster.agree(std::move(error)))
      return makeError("result{0} {1}", index, toString(std::move(agreed)));
  }
  return Error::success();
}

} // namespace

std::vector<double> serrate::measureCall(const Interface &interface,
                                         const SerrateContext &context,
                                         ArrayRef<SerrateTensor> arguments,
                                         ArrayRef<SerrateTensor> results) {
  auto peak = static_cast<int64_t>(context.pool.getStatistics().peakGrowth);
  for (auto [port, details, shard] :
       zip(interface.signature.arguments, interface.arguments, arguments))
    if (!details.isScalar)
      peak += std::accumulate(shard.shape, shard.shape + shard.rank,
                              runtime::getElementBytes(port.type),
                              std::multiplies());
  if (context.cudaState)
    peak = context.cudaState->getPeakBytes();
  std::vector<double> figures{std::round(serrate_bytes_sent(&context)),
                              serrate_contraction_flops(&context),
                              static_cast<double>(peak)};
  for (const JaggedDimension &dim : interface.jaggedDimensions)
    figures.push_back(static_cast<double>(
        (dim.isResult ? results : arguments)[dim.index].shape[dim.dimension]));
  return figures;
}

void Execution::addDevice(const Interface &interface,
                          ArrayRef<double> &numbers) {
  bytesSent = std::max(bytesSent, numbers.consume_front());
  contractionFlops = std::max(contractionFlops, numbers.consume_front());
  peakBytes =
      std::max(peakBytes, static_cast<int64_t>(numbers.consume_front()));
  tokens.resize(interface.jaggedDimensions.size());
  for (std::vector<int64_t> &sizes : tokens)
    sizes.push_back(static_cast<int64_t>(numbers.consume_front()));
}

Expected<Execution> serrate::execute(const Executable &executable,
                                     ArraySource &inputs,
                                     const RunOptions &options) {
  assert(options.repeat > 0);
  std::unique_ptr<Cluster> threads = createThreadCluster();
  Cluster &cluster = options.cluster ? *options.cluster : *threads;
  const runtime::Signature &signature = executable.interface.signature;

  Contexts contexts;
  if (Error error = cluster.agree(
          cluster
              .createContexts(signature.deviceCount, options.threadsPerDevice)
              .moveInto(contexts)))
    return error;
  std::vector<LocalDevice> devices;
  for (const auto &context : contexts)
    devices.push_back({context.get()});
  Splitter splitter(signature, inputs, options.terms, devices);
  if (Error error = cluster.agree(splitter.run()))
    return error;

  Stopwatch stopwatch(options.repeat);
  if (Error error = runOnThreads(devices.size(), [&](size_t index) {
        DeviceRun(executable, devices[index]).run(options, stopwatch);
      }))
    return error;
  if (const SerrateContext &first = *contexts.front(); first.status)
    return createStringError(first.message);

  Execution execution;
  if (Error error = collectFigures(cluster, executable.interface, devices,
                                   stopwatch, options.repeat, execution))
    return error;
  execution.profile = getProfile(devices, options.repeat);
  for (LocalDevice &device : devices)
    device.arguments.clear();
  if (options.joinsResults)
    if (Error error =
            joinResults(cluster, signature.results, devices, execution.results))
      return error;
  return execution;
}

Error serrate::compareResults(const Executable &executable,
                              ArrayRef<Array> results, ArraySource &expected,
                              Tolerance tolerance) {
  tolerance.narrowest =
      getLessPrecise(tolerance.narrowest, executable.narrowest);
  Error errors = Error::success();
  for (auto [index, result] : enumerate(results)) {
    Expected<Array> wanted = expected.read(index);
    if (!wanted)
      return joinErrors(std::move(errors), wanted.takeError());
    if (Error difference = compareArrays(result, *wanted, tolerance))
      errors = joinErrors(
          std::move(errors),
          makeError("result{0} {1}", index, toString(std::move(difference))));
  }
  return errors;
}

Error serrate::checkTarget(Target target) {
  SerrateContext context;
  if (target == Target::Cuda && serrate_cuda_probe(&context))
    return createStringError(context.message);
  return Error::success();
}
