//===- Gemm.cpp - Strided, batched matrix products ------------------------===//
//
// OpenBLAS takes a processor that is newer than itself for an old one, and then
// runs at half its speed or less. Cpu/Product.h multiplies matrices there, and
// also wherever else it is the faster.
//
// OpenBLAS runs on the calling thread alone. Its own threads serve one product
// at a time, which suits neither several devices nor batches of small products.
//
//===----------------------------------------------------------------------===//

#include "Runtime/Gemm.h"

#include "Runtime/Context.h"
#include "Runtime/Cpu/Bf16Product.h"
#include "Runtime/Cpu/Machine.h"
#include "Runtime/Cpu/Product.h"
#include "Runtime/Cpu/WindowProduct.h"
#include "Runtime/StridedCopy.h"

#include <cblas.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <condition_variable>
#include <limits>
#include <memory>
#include <mutex>
#include <optional>

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>

// OpenBLAS exports these, but declares them in no public header.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" void *blas_memory_alloc(int);
extern "C" void blas_memory_free(void *);
// NOLINTEND(readability-identifier-naming)

using namespace serrate::runtime;

/// OpenBLAS has two work buffers for each of the MAX_THREADS that it was built
/// for, and each thread of its own pool holds one, even while it is idle. A
/// build that names no such number may have no locks either.
int64_t serrate::runtime::countBlasPermits(std::string_view config,
                                           int64_t cores) {
  constexpr std::string_view key = "MAX_THREADS=";
  int64_t room = 1;
  if (size_t at = config.find(key); at != std::string_view::npos)
    std::from_chars(config.data() + at + key.size(),
                    config.data() + config.size(), room);
  return std::min(room, std::max<int64_t>(2 * cores, 4));
}

namespace {

bool hasMemoryLimit(auto resource) {
  rlimit limit{};
  return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

bool hasRoomFor(size_t bytes) {
  void *probe = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return probe != MAP_FAILED && munmap(probe, bytes) == 0;
}

/// If OpenBLAS can't map a work buffer, it tries again for ever. It keeps those
/// that it has, so under `ulimit -v` or `-d` this has it map them ahead, as far
/// as there is room. Returns how many calls can then run at once.
int64_t reserveBlasBuffers(int64_t wanted) {
  if (!hasMemoryLimit(RLIMIT_AS) && !hasMemoryLimit(RLIMIT_DATA))
    return wanted;
  constexpr size_t bufferBytes = size_t{129} << 20;
  std::vector<void *> buffers;
  // Only the first is needed, so the others must leave room for the program.
  while (std::ssize(buffers) < wanted &&
         hasRoomFor(bufferBytes * (buffers.empty() ? 1 : 16)))
    buffers.push_back(blas_memory_alloc(0));
  std::ranges::for_each(buffers, blas_memory_free);
  return std::ssize(buffers);
}

/// When OpenBLAS runs out of work buffers it warns, or ends the process.
class BlasPermit {
public:
  BlasPermit() {
    std::unique_lock lock(permits.mutex);
    permits.changed.wait(lock, [] {
      return permits.taken < permits.count && permits.forks == 0;
    });
    ++permits.taken;
  }
  ~BlasPermit() {
    std::scoped_lock lock(permits.mutex);
    --permits.taken;
    if (permits.forks == 0)
      permits.changed.notify_one();
    else
      permits.changed.notify_all();
  }

  /// Whether there are any permits. This must hold before one is taken.
  static bool prepare() {
    std::scoped_lock lock(permits.mutex);
    if (permits.count == 0) {
      openblas_set_num_threads(1);
      permits.count = reserveBlasBuffers(
          countBlasPermits(openblas_get_config(), getThreadsPerDevice(1)));
    }
    return permits.count > 0;
  }

private:
  struct Permits {
    Permits() noexcept { pthread_atfork(beforeFork, inParent, inChild); }
    std::mutex mutex;
    std::condition_variable changed;
    int64_t count = 0, taken = 0, forks = 0;
  };

  /// A fork waits until no thread is in OpenBLAS, since the child would inherit
  /// the locks and the buffers of such a thread, but not the thread.
  static void beforeFork() {
    std::unique_lock lock(permits.mutex);
    ++permits.forks;
    permits.changed.wait(lock, [] { return permits.taken == 0; });
    lock.release();
  }
  static void inParent() {
    --permits.forks;
    permits.changed.notify_all();
    permits.mutex.unlock();
  }
  static void inChild() {
    permits.forks = 0;
    // The old one still counts the parent's threads among its waiters.
    std::construct_at(&permits.changed);
    permits.mutex.unlock();
  }

  static Permits permits;
};

BlasPermit::Permits BlasPermit::permits;

using cpu::Matrix;

template <typename T>
bool suitsBlas(const Matrix<T> &matrix) {
  return matrix.isRowMajor() || matrix.transposed().isRowMajor();
}

/// These two are for a matrix that suits BLAS.
template <typename T>
CBLAS_TRANSPOSE getTransposition(const Matrix<T> &matrix) {
  return matrix.isRowMajor() ? CblasNoTrans : CblasTrans;
}
template <typename T>
int getLeadingDimension(const Matrix<T> &matrix) {
  Matrix<T> stored = matrix.isRowMajor() ? matrix : matrix.transposed();
  return static_cast<int>(stored.rows == 1 ? stored.columns : stored.rowStride);
}

enum Operand { A, B, C };

struct BatchDimension {
  int64_t size;
  int64_t strides[3];
};

template <typename T>
struct Product {
  Matrix<const T> a, b;
  Matrix<T> c;

  Product transposed() const {
    return {b.transposed(), a.transposed(), c.transposed()};
  }
  Product sliceRows(int64_t begin, int64_t count) const {
    return {a.sliceRows(begin, count), b, c.sliceRows(begin, count)};
  }
  Product sliceColumns(int64_t begin, int64_t count) const {
    return transposed().sliceRows(begin, count).transposed();
  }
  Product sliceDepth(int64_t begin, int64_t count) const {
    return {a.sliceColumns(begin, count), b.sliceRows(begin, count), c};
  }
  /// The product at a row-major position in `batch`.
  Product at(std::span<const BatchDimension> batch, int64_t position) const {
    Product product = *this;
    for (size_t dim = batch.size(); dim-- > 0; position /= batch[dim].size) {
      int64_t index = position % batch[dim].size;
      product.a.data += index * batch[dim].strides[A];
      product.b.data += index * batch[dim].strides[B];
      product.c.data += index * batch[dim].strides[C];
    }
    return product;
  }
};

int64_t countProducts(std::span<const BatchDimension> batch) {
  int64_t count = 1;
  for (const BatchDimension &dimension : batch)
    count *= dimension.size;
  return count;
}

/// Whether the kernels that OpenBLAS has chosen use the processor's widest
/// vectors.
bool blasKnows(cpu::IsaKind isa) {
  std::string_view core = openblas_get_corename();
  if (core == "SkylakeX" || core == "Cooperlake" || core == "SapphireRapids")
    return true;
  return isa == cpu::IsaKind::Avx2 ? core == "Haswell" || core == "Zen"
                                   : isa != cpu::IsaKind::Avx512;
}

/// The thread's own, or empty if there is no memory for it.
std::span<std::byte> getPackingRoom() {
  struct alignas(cpu::kLineBytes) Room {
    std::byte bytes[cpu::kLargeProductRoom];
  };
  thread_local std::unique_ptr<Room> room;
  if (!room)
    room.reset(new (std::nothrow) Room);
  return room ? std::span<std::byte>(room->bytes) : std::span<std::byte>();
}

template <typename T>
void multiplyTile(Product<T> product, bool accumulate, cpu::IsaKind isa) {
  // A result of one column is one row of the transposed product.
  if (!product.c.isRowMajor() ||
      (product.c.columns == 1 && product.c.rowStride == 1))
    product = product.transposed();
  auto [a, b, c] = product;
  if constexpr (std::is_same_v<T, float>)
    if (cpu::multiplyAsBf16(isa, a, b, c, accumulate, getPackingRoom()))
      return;
  // Some kernels of OpenBLAS would crash on a weight that is mapped from a file
  // at an odd place.
  bool isAligned =
      (std::bit_cast<uintptr_t>(a.data) | std::bit_cast<uintptr_t>(b.data)) %
          sizeof(T) ==
      0;
  // Much of a thin product's time in OpenBLAS goes to preparing for it.
  constexpr int64_t fewColumns = 128;
  // It also packs an a whose rows our kernel reads where they lie. Our kernel
  // is tuned only for the wide vectors of x86.
  bool readsRows = isa != cpu::IsaKind::Baseline && a.columnStride == 1;
  if (c.columns <= fewColumns || c.rows <= cpu::kFewRows || readsRows ||
      !isAligned || !blasKnows(isa))
    if (std::span<std::byte> room = getPackingRoom(); !room.empty())
      return cpu::multiply(isa, a, b, c, accumulate, room);
  auto call = [&](auto function) {
    function(CblasRowMajor, getTransposition(a), getTransposition(b),
             static_cast<int>(c.rows), static_cast<int>(c.columns),
             static_cast<int>(a.columns), 1, a.data, getLeadingDimension(a),
             b.data, getLeadingDimension(b), accumulate ? 1 : 0, c.data,
             getLeadingDimension(c));
  };
  if constexpr (std::is_same_v<T, float>)
    call(cblas_sgemm);
  else
    call(cblas_dgemm);
}

/// Cuts a product into tiles whose sizes and strides BLAS's integers can hold.
/// BLAS can't be interrupted, so a long product is cut into shorter ones too.
template <typename T>
void multiplyInTiles(const Product<T> &product, bool accumulate, int64_t limit,
                     cpu::IsaKind isa, const std::atomic<bool> &isInterrupted) {
  auto [a, b, c] = product;
  // A cube of this edge takes a few tenths of a second, at BLAS's full speed.
  constexpr int64_t edge = 2048;
  bool isLong = c.rows * c.columns > edge * edge * edge / a.columns;
  int64_t longest = isLong ? std::min(edge, limit) : limit;
  // A tile of one row has no stride between rows.
  auto tile = [&](int64_t stride, int64_t otherStride) {
    return std::max(stride, otherStride) > limit ? 1 : longest;
  };
  int64_t rows = tile(a.rowStride, c.rowStride);
  int64_t columns = tile(b.columnStride, c.columnStride);
  int64_t depth = tile(a.columnStride, b.rowStride);
  for (int64_t i = 0; i < c.rows; i += rows)
    for (int64_t j = 0; j < c.columns; j += columns)
      for (int64_t l = 0; l < a.columns && !isInterrupted; l += depth)
        multiplyTile(product.sliceRows(i, rows)
                         .sliceColumns(j, columns)
                         .sliceDepth(l, depth),
                     accumulate || l > 0, isa);
}

/// A whole call, whose batch dimensions have those that are summed over last.
template <typename T>
class HostProduct {
public:
  HostProduct(SerrateContext &context, const int64_t *descriptor, const void *a,
              const void *b, void *c)
      : context(context) {
    int64_t m = descriptor[0], n = descriptor[1], k = descriptor[2];
    first = {{static_cast<const T *>(a), m, k, descriptor[3], descriptor[4]},
             {static_cast<const T *>(b), k, n, descriptor[5], descriptor[6]},
             {static_cast<T *>(c), m, n, descriptor[7], descriptor[8]}};
    for (int64_t dim = 0; dim < descriptor[9]; ++dim) {
      const int64_t *fields = descriptor + 10 + 4 * dim;
      BatchDimension loop{fields[0], {fields[1], fields[2], fields[3]}};
      batch.insert(loop.strides[C] == 0 ? batch.end()
                                        : batch.begin() + keptRank++,
                   loop);
    }
  }
  ~HostProduct() { context.pool.freeAllSince(mark); }

  SerrateStatus run(bool accumulate, int64_t blasLimit) {
    if (first.c.rows == 0 || first.c.columns == 0 ||
        countProducts(getKept()) == 0)
      return SERRATE_OK;
    if (first.a.columns == 0 || countProducts(getSummed()) == 0) {
      if (!accumulate)
        clearResult();
      return SERRATE_OK;
    }
    if (std::optional<cpu::WindowProduct<T>> windows = findWindows())
      return convolve(*windows, accumulate);
    if (!BlasPermit::prepare())
      return context.fail(SERRATE_OUT_OF_MEMORY,
                          "out of memory: no room for OpenBLAS's work buffer");
    std::vector<CopyDimension> loops;
    T *result = first.c.data;
    if (!pack(first.a, A, loops) || !pack(first.b, B, loops) ||
        !pack(first.c, C, loops))
      return context.status;
    multiply(accumulate, blasLimit);
    if (first.c.data != result) {
      for (CopyDimension &loop : loops)
        std::swap(loop.toStride, loop.fromStride);
      copyStrided(result, first.c.data, sizeof(T), loops);
    }
    return context.checkInterrupt();
  }

private:
  std::span<const BatchDimension> getKept() const {
    return std::span(batch).first(keptRank);
  }
  std::span<const BatchDimension> getSummed() const {
    return std::span(batch).subspan(keptRank);
  }

  /// A convolution sums over some batch dimensions, and has the same filters
  /// all along the others.
  std::optional<cpu::WindowProduct<T>> findWindows() const {
    for (auto [image, filters] : {std::pair(A, B), std::pair(B, A)}) {
      auto [a, b, c] = image == A ? first : first.transposed();
      auto isShared = [&](const BatchDimension &dim) {
        return dim.strides[filters] == 0;
      };
      if (getSummed().empty() || !std::ranges::all_of(getKept(), isShared))
        continue;
      cpu::WindowProduct<T> windows{a.data, b.data, c.data};
      for (const BatchDimension &dim : getKept())
        windows.rows.push_back({dim.size, dim.strides[image], dim.strides[C]});
      for (const BatchDimension &dim : getSummed())
        windows.depth.push_back(
            {dim.size, dim.strides[image], dim.strides[filters]});
      windows.rows.push_back({c.rows, a.rowStride, c.rowStride});
      windows.depth.push_back({a.columns, a.columnStride, b.rowStride});
      windows.columns = {c.columns, b.columnStride, c.columnStride};
      return windows;
    }
    return std::nullopt;
  }

  /// Too little work does not pay for waking a thread.
  int64_t countParts() const {
    constexpr double multipliesPerThread = 1 << 20;
    double multiplies = static_cast<double>(countProducts(batch)) *
                        static_cast<double>(first.c.rows * first.c.columns) *
                        static_cast<double>(first.a.columns);
    return static_cast<int64_t>(
        std::clamp(multiplies / multipliesPerThread, 1.0,
                   static_cast<double>(context.threadCount)));
  }

  SerrateStatus convolve(const cpu::WindowProduct<T> &windows,
                         bool accumulate) {
    cpu::Machine &machine = cpu::Machine::of(context);
    int64_t parts = countParts(), rows = cpu::countTrips(windows.rows);
    std::atomic<bool> lacksRoom = false;
    machine.forEachPart(parts, [&](int64_t part) {
      if (std::span<std::byte> room = getPackingRoom(); room.empty())
        lacksRoom = true;
      else if (auto own = cpu::partOf(rows, part, parts); own.begin < own.end)
        windows.run(machine.isa, own, accumulate, room, context.isInterrupted);
    });
    return lacksRoom ? context.fail(SERRATE_OUT_OF_MEMORY,
                                    "out of memory: no room to pack filters")
                     : context.checkInterrupt();
  }

  void clearResult() {
    std::vector<CopyDimension> loops;
    for (const BatchDimension &dim : getKept())
      loops.push_back({dim.size, dim.strides[C], 0});
    loops.push_back({first.c.rows, first.c.rowStride, 0});
    loops.push_back({first.c.columns, first.c.columnStride, 0});
    T zero = 0;
    copyStrided(first.c.data, &zero, sizeof(T), loops);
  }

  /// Replaces an operand that BLAS can't take by a dense copy, made by `loops`.
  template <typename Element>
  bool pack(Matrix<Element> &matrix, Operand operand,
            std::vector<CopyDimension> &loops) {
    if (suitsBlas(matrix))
      return true;
    loops = {{matrix.rows, matrix.columns, matrix.rowStride},
             {matrix.columns, 1, matrix.columnStride}};
    int64_t elements = matrix.rows * matrix.columns;
    for (BatchDimension &dim : batch) {
      if (dim.strides[operand] == 0)
        continue;
      loops.insert(loops.begin(), {dim.size, elements, dim.strides[operand]});
      dim.strides[operand] = elements;
      elements *= dim.size;
    }
    void *dense = serrate_allocate(&context, elements * int64_t{sizeof(T)});
    if (!dense)
      return false;
    copyStrided(dense, matrix.data, sizeof(T), loops);
    matrix = {static_cast<T *>(dense), matrix.rows, matrix.columns,
              matrix.columns, 1};
    return true;
  }

  void multiply(bool accumulate, int64_t blasLimit) const {
    int64_t results = countProducts(getKept());
    int64_t terms = countProducts(getSummed());
    // Threads share the rows of all results, so make those the longer side.
    bool splitsColumns = first.c.columns > first.c.rows;
    int64_t rows = splitsColumns ? first.c.columns : first.c.rows;
    cpu::IsaKind isa = cpu::Machine::of(context).isa;
    auto work = [&](int64_t begin, int64_t end) {
      BlasPermit permit;
      for (int64_t result = begin / rows; result * rows < end; ++result) {
        int64_t row = std::max<int64_t>(begin - result * rows, 0);
        int64_t count = end - result * rows - row;
        Product<T> part = first.at(getKept(), result);
        part = splitsColumns ? part.sliceColumns(row, count)
                             : part.sliceRows(row, count);
        for (int64_t term = 0; term < terms; ++term)
          multiplyInTiles(part.at(getSummed(), term), accumulate || term > 0,
                          blasLimit, isa, context.isInterrupted);
      }
    };
    int64_t parts = countParts();
    if (parts == 1)
      return work(0, results * rows);
    cpu::Machine::of(context).forEachPart(parts, [&](int64_t part) {
      cpu::TaskRange range = cpu::partOf(results * rows, part, parts,
                                         results >= 4 * parts ? rows : 16);
      if (range.begin < range.end)
        work(range.begin, range.end);
    });
  }

  SerrateContext &context;
  uint64_t mark = context.pool.mark();
  Product<T> first;
  std::vector<BatchDimension> batch;
  size_t keptRank = 0;
};

} // namespace

SerrateStatus serrate::runtime::gemm(SerrateContext &context,
                                     SerrateElementType type,
                                     const int64_t *descriptor, const void *a,
                                     const void *b, void *c, bool accumulate,
                                     int64_t blasLimit) {
  if (type == SERRATE_F32)
    return HostProduct<float>(context, descriptor, a, b, c)
        .run(accumulate, blasLimit);
  if (type == SERRATE_F64)
    return HostProduct<double>(context, descriptor, a, b, c)
        .run(accumulate, blasLimit);
  return context.fail(SERRATE_UNSUPPORTED,
                      "serrate_cpu_gemm takes only f32 and f64");
}

SerrateStatus serrate_cpu_gemm(SerrateContext *context, SerrateElementType type,
                               const int64_t *descriptor, const void *a,
                               const void *b, void *c, int32_t accumulate) {
  context->countGemm(descriptor);
  // Half the range leaves room for the rounding up that OpenBLAS does.
  return gemm(*context, type, descriptor, a, b, c, accumulate != 0,
              std::numeric_limits<int>::max() / 2);
}
