//===- RunCorpus.cpp - Checks and times a compiled program on GPUs --------===//
//
// Usage: serrate-gpu-corpus REPEATS FOLDER REPORT
//
// compile_corpus.py writes the folder. It holds libprogram.so, and in
// `arrays` its arguments and then its expected results: for each, as int64_t,
// whether it is a scalar, its rank and its shape, and then its elements, padded
// to 8 bytes. The file REPORT gets the cells of a row of run.sh's table, apart
// from whatever the libraries and the sanitizers print.
//
//===----------------------------------------------------------------------===//

#include "Runtime/Context.h"
#include "Runtime/Elements.h"
#include "Runtime/Signature.h"
#include "Runtime/StridedCopy.h"
#include "serrate/Runtime/Cuda.h"

#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <thread>

using namespace serrate::layout;
using namespace serrate::runtime;

namespace {

std::span<const int64_t> shapeOf(const SerrateTensor &tensor) {
  return {tensor.shape, static_cast<size_t>(tensor.rank)};
}

Box boxAt(const SerrateTensor &tensor, const int64_t *offset = nullptr) {
  Box box;
  for (int64_t dim = 0; dim < tensor.rank; ++dim) {
    int64_t begin = offset ? offset[dim] : 0;
    box.push_back({begin, begin + tensor.shape[dim]});
  }
  return box;
}

/// Integers must be equal, and floats as close as `serrate run --expect` asks
/// of f32. `scale` stands for a typical element.
template <typename Element>
std::string compare(const void *actual, const void *expected, int64_t count,
                    double scale) {
  using Stored = typename Element::Stored;
  for (int64_t i = 0; i < count; ++i) {
    auto got = Element::load(static_cast<const Stored *>(actual)[i]);
    auto wanted = Element::load(static_cast<const Stored *>(expected)[i]);
    bool matches = got == wanted;
    if constexpr (std::is_floating_point_v<decltype(got)>)
      matches |=
          std::abs(got - wanted) <= 1e-6 + 1e-4 * (std::abs(wanted) + scale) &&
          std::isfinite(wanted);
    if (!matches)
      return "element " + std::to_string(i) + " is " + std::to_string(got) +
             ", not " + std::to_string(wanted);
  }
  return "";
}

template <typename Element>
double findMedianMagnitude(const SerrateTensor &whole) {
  const auto *elements =
      static_cast<const typename Element::Stored *>(whole.data);
  // A sample will do, and sorting all of a large result would take seconds.
  constexpr int64_t kSamples = 100003;
  int64_t count = volume(boxAt(whole));
  std::vector<double> magnitudes;
  for (int64_t i = 0; i < count; i += count / kSamples | 1)
    if (double value = static_cast<double>(Element::load(elements[i]));
        std::isfinite(value))
      magnitudes.push_back(std::abs(value));
  std::ranges::sort(magnitudes);
  magnitudes.erase(std::unique(magnitudes.begin(), magnitudes.end()),
                   magnitudes.end());
  return magnitudes.empty() ? 0 : magnitudes[(magnitudes.size() - 1) / 2];
}

class Case {
public:
  /// These two return an error, or "".
  std::string load(const std::filesystem::path &folder) {
    void *library = dlopen(
        std::filesystem::absolute(folder / "libprogram.so").c_str(), RTLD_NOW);
    if (library)
      program = static_cast<const SerrateProgram *>(
          dlsym(library, "program_program"));
    if (!program)
      return dlerror();
    signature = Signature::decode(program->signature);

    std::error_code missing;
    uintmax_t bytes = std::filesystem::file_size(folder / "arrays", missing);
    words.resize(missing ? 0 : bytes / 8);
    std::ifstream(folder / "arrays", std::ios::binary)
        .read(reinterpret_cast<char *>(words.data()), 8 * std::ssize(words));
    std::span<int64_t> rest = words;
    for (const auto *ports : {&signature.arguments, &signature.results})
      for (const Port &port : *ports)
        if (!readArray(port, rest))
          return "its arrays are missing or cut short";
    return rest.empty() ? "" : "it has too many arrays";
  }

  std::string run(int repeats) {
    std::vector<SerrateContext *> contexts(program->deviceCount);
    serrate_create_contexts(program->deviceCount, 1, contexts.data());
    std::vector<std::string> errors(contexts.size());
    seconds.assign(contexts.size(), {});
    {
      std::vector<std::jthread> threads;
      for (SerrateContext *context : contexts)
        threads.emplace_back([&, context] {
          errors[serrate_device_index(context)] = runDevice(context, repeats);
        });
    }
    for (SerrateContext *context : contexts) {
      bytesSent = std::max(bytesSent, serrate_bytes_sent(context));
      serrate_destroy_context(context);
    }
    auto first = std::ranges::find_if_not(errors, &std::string::empty);
    return first == errors.end() ? "" : *first;
  }

  void printFigures(std::FILE *report) {
    // All devices end a call together, so one's times stand for all.
    std::vector<double> &times = seconds.front();
    std::sort(times.begin() + 1, times.end());
    std::fprintf(report, "matches | %d | %.0f | %.1f | %.3f",
                 static_cast<int>(program->deviceCount), bytesSent,
                 1e3 * times[0], 1e3 * times[times.size() / 2]);
  }

private:
  bool readArray(const Port &port, std::span<int64_t> &rest) {
    size_t rank = port.dims.size();
    if (rest.size() < 2 + rank || !port.accepts(rest.subspan(2, rank)))
      return false;
    isScalar.push_back(rest[0] != 0);
    SerrateTensor &array = arrays.emplace_back(
        SerrateTensor{rest.data() + 2 + rank, static_cast<int64_t>(rank)});
    std::ranges::copy(rest.subspan(2, rank), array.shape);
    size_t size =
        2 + rank + (volume(boxAt(array)) * getElementBytes(port.type) + 7) / 8;
    bool fits = size <= rest.size();
    rest = rest.subspan(fits ? size : 0);
    return fits;
  }

  std::string runDevice(SerrateContext *context, int repeats) {
    std::vector<SerrateShard> arguments(program->argumentCount),
        results(program->resultCount);
    // As a call, so that a failure here is every device's.
    auto split = [&]() -> SerrateStatus {
      SerrateStatus status = serrate_cuda_attach(context, SERRATE_CUDA_ANY_GPU);
      for (size_t index = 0; index < arguments.size() && status == SERRATE_OK;
           ++index)
        status = (isScalar[index] ? serrate_split_argument
                                  : serrate_cuda_split_argument)(
            context, program, index, arrays.data(), &arguments[index]);
      return status
                 ? serrate_fail(context, status, serrate_error_message(context))
                 : status;
    };
    if (callTogether(context, split))
      return serrate_error_message(context);

    std::string firstError;
    for (int repeat = 0; repeat <= repeats; ++repeat) {
      auto start = std::chrono::steady_clock::now();
      if (serrate_run(context, program, arguments.data(), results.data()))
        return serrate_error_message(context);
      std::chrono::duration<double> spent =
          std::chrono::steady_clock::now() - start;
      seconds[serrate_device_index(context)].push_back(spent.count());
      for (size_t index = 0; index < results.size(); ++index) {
        // The first call loads and connects; the last reuses the most.
        std::string error = repeat == 0 || repeat == repeats
                                ? check(context, index, results[index])
                                : "";
        if (firstError.empty() && !error.empty())
          firstError = "result " + std::to_string(index) + " on device " +
                       std::to_string(serrate_device_index(context)) + ": " +
                       error;
        if (isScalar[arguments.size() + index])
          serrate_free(context, results[index].local.data);
        else
          serrate_cuda_free(context, results[index].local.data);
      }
    }
    return firstError;
  }

  std::string check(SerrateContext *context, size_t index,
                    SerrateShard &shard) const {
    const Port &port = signature.results[index];
    if (port.isLocal || groupSize(port.partial) > 1)
      return "a partial or local result can't be checked here";
    if (serrate_locate_result(context, program, index, &shard))
      return serrate_error_message(context);
    size_t array = signature.arguments.size() + index;
    const SerrateTensor &whole = arrays[array];
    if (std::span shape(shard.globalShape, whole.rank);
        !std::ranges::equal(shape, shapeOf(whole)))
      return "the shape is " + formatShape(shape) + ", not " +
             formatShape(shapeOf(whole));

    Box box = boxAt(shard.local, shard.offset);
    int64_t elementBytes = getElementBytes(port.type), count = volume(box);
    std::vector<int64_t> copy(count), expected(count);
    if (!isScalar[array] &&
        serrate_cuda_copy_to_host(context, copy.data(), shard.local.data,
                                  count * elementBytes))
      return serrate_error_message(context);
    copyBox(box, elementBytes, expected.data(), box, whole.data, boxAt(whole));
    return visitElement(port.type, [&]<typename Element>(Element) {
      return compare<Element>(isScalar[array] ? shard.local.data : copy.data(),
                              expected.data(), count,
                              findMedianMagnitude<Element>(whole));
    });
  }

  const SerrateProgram *program = nullptr;
  Signature signature;
  std::vector<int64_t> words;
  std::vector<SerrateTensor> arrays;
  std::vector<bool> isScalar;
  std::vector<std::vector<double>> seconds;
  double bytesSent = 0;
};

} // namespace

int main(int argc, char **argv) {
  int repeats = argc == 4 ? std::atoi(argv[1]) : 0;
  if (repeats < 1) {
    std::fprintf(stderr, "usage: %s REPEATS FOLDER REPORT\n", argv[0]);
    return 1;
  }
  Case program;
  std::string error = program.load(argv[2]);
  if (error.empty())
    error = program.run(repeats);
  std::FILE *report = std::fopen(argv[3], "w");
  if (!report) {
    std::perror(argv[3]);
    return 1;
  }
  if (error.empty())
    program.printFigures(report);
  else
    std::fprintf(report, "FAILED: %s | | | |", error.c_str());
  return std::fclose(report) == 0 && error.empty() ? 0 : 1;
}
