//===- Arguments.h - Checks on the arguments of a kernel --------*- C++ -*-===//

#ifndef SERRATE_LIB_RUNTIME_KERNELS_ARGUMENTS_H
#define SERRATE_LIB_RUNTIME_KERNELS_ARGUMENTS_H

#include "Runtime/Context.h"
#include "Runtime/Kernels/Targets.h"

#include <initializer_list>
#include <string>

namespace serrate::runtime {

enum class Processor : uint8_t { Cpu, Cuda };

/// Reads one call's arguments, remembers the first that is wrong, and runs the
/// kernel if none is.
class Arguments {
public:
  Arguments(Processor target, SerrateContext *context, const char *kernel)
      : target(target), context(*context), kernel(kernel) {}

  void require(bool holds, const char *what, const char *rule, int64_t given) {
    if (!holds && error.empty())
      error = std::string(kernel) + ": " + what + " must be " + rule +
              ", not " + std::to_string(given);
  }

  int64_t size(const char *what, int64_t given) {
    require(given >= 0, what, "at least 0", given);
    return given;
  }

  int64_t limit(const char *what, int64_t given) {
    return given == SERRATE_UNLIMITED ? kUnlimited : size(what, given);
  }

  bool isWide(const char *what, int64_t bytes) {
    require(bytes == 4 || bytes == 8, what, "4 or 8 bytes", bytes);
    return bytes == 8;
  }

  int64_t product(const char *what, std::initializer_list<int64_t> factors) {
    for (int64_t factor : factors)
      if (factor <= 0)
        return 0;
    int64_t result = 1;
    for (int64_t factor : factors)
      if (__builtin_mul_overflow(result, factor, &result) || result > kMaxBytes)
        return refuse(what, "would take more than 2^60 bytes");
    return result;
  }

  int64_t positionBytes(int64_t innerSize, int64_t elementBytes) {
    require(elementBytes >= 1 && elementBytes <= 8, "an element",
            "1 to 8 bytes", elementBytes);
    return product("one position",
                   {size("the inner size", innerSize), elementBytes});
  }

  /// The size of a tensor in bytes.
  int64_t tensor(const char *what, const void *data,
                 std::initializer_list<int64_t> factors) {
    int64_t bytes = product(what, factors);
    if (bytes > 0 && !data)
      return refuse(what, "must not be null");
    return bytes;
  }

  Indices indices(const char *what, const void *data, int64_t count,
                  int64_t bytes) {
    Indices result{data, size("a count", count), isWide("an index", bytes)};
    tensor(what, data, {count, bytes});
    return result;
  }

  /// Offsets have an entry even where there are no rows.
  Indices offsets(const void *data, int64_t count, int64_t bytes) {
    require(count >= 1, "the number of offsets", "at least 1", count);
    return indices("the offsets", data, greater<int64_t>(count, 1), bytes);
  }

  Indices optionalIndices(const char *what, const void *data, int64_t count,
                          int64_t bytes) {
    return data ? indices(what, data, count, bytes) : Indices{};
  }

  Jagged jagged(const void *values, int64_t total, int64_t positionBytes,
                Indices offsets) {
    tensor("the values", values, {size("the total", total), positionBytes});
    return {static_cast<const char *>(values), total, offsets};
  }

  template <typename Problem>
  SerrateStatus run(const Problem &problem) {
    if (!error.empty())
      return context.fail(SERRATE_INVALID_ARGUMENT, error);
    return target == Processor::Cpu ? cpu::run(context, problem)
                                    : cuda::run(context, problem);
  }

private:
  /// Leaves room to add a few sizes without overflow.
  static constexpr int64_t kMaxBytes = int64_t{1} << 60;

  int64_t refuse(const char *what, const char *why) {
    if (error.empty())
      error = std::string(kernel) + ": " + what + " " + why;
    return 0;
  }

  Processor target;
  SerrateContext &context;
  const char *kernel;
  std::string error;
};

} // namespace serrate::runtime

#endif // SERRATE_LIB_RUNTIME_KERNELS_ARGUMENTS_H
