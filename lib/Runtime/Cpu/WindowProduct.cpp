//===- WindowProduct.cpp - A convolution on one thread --------------------===//
//
// As in Product.cpp, only b is packed, and the entries of a are read one by one
// where they lie. A table gives their offsets, so any layout of an image does,
// and its windows are never copied.
//
//===----------------------------------------------------------------------===//

#include "Runtime/Cpu/WindowProduct.h"

#include "Runtime/Cpu/Panels.h"

#include <algorithm>
#include <array>

namespace serrate::runtime::cpu {
namespace {

/// Goes through the trips of nested loops, the last loop fastest.
class Odometer {
public:
  Odometer(std::span<const SharedLoop> loops, int64_t start)
      : loops(loops), digits(loops.size()) {
    for (size_t at = loops.size(); at-- > 0; start /= loops[at].size)
      move(at, start % loops[at].size);
  }

  void advance() {
    for (size_t at = loops.size(); at-- > 0;) {
      if (digits[at] + 1 < loops[at].size)
        return move(at, 1);
      move(at, -digits[at]);
    }
  }

  /// The offsets of this trip in the two tensors.
  int64_t first = 0, second = 0;

private:
  void move(size_t at, int64_t steps) {
    digits[at] += steps;
    first += steps * loops[at].first;
    second += steps * loops[at].second;
  }

  std::span<const SharedLoop> loops;
  std::vector<int64_t> digits;
};

template <typename Isa, typename T>
struct Convolver : Panels<Isa, T> {
  using Base = Panels<Isa, T>;
  using Base::kLanes, Base::kPanel, Base::kRows, Base::kVectors;
  using Vector = Base::Vector;
  static constexpr int64_t kDeepest = 640;

  /// The rows of a patch. One that has fewer repeats its last.
  struct Patch {
    std::array<const T *, kRows> a;
    std::array<T *, kRows> c;
    int64_t height;
  };

  /// One panel, of the rows of b that lie at `offsets`.
  SERRATE_ALWAYS_INLINE static void pack(const T *b,
                                         std::span<const int64_t> offsets,
                                         int64_t stride, int64_t width, T *to) {
    if (stride == 1 && width >= kPanel) {
      for (int64_t offset : offsets)
        to = std::copy_n(b + offset, kPanel, to);
      return;
    }
    for (int64_t j = 0; j < kPanel; ++j)
      for (int64_t l = 0; l < std::ssize(offsets); ++l)
        to[l * kPanel + j] = j < width ? b[j * stride + offsets[l]] : 0;
  }

  /// `offsets` say where each entry of a row of a lies.
  SERRATE_ALWAYS_INLINE static void
  multiplyPatch(const Patch &patch, std::span<const int64_t> offsets,
                const T *panel, SharedLoop columns, int64_t begin,
                bool accumulate) {
    Vector sums[kRows][kVectors] = {};
    for (int64_t offset : offsets) {
      Vector factors[kVectors];
      SERRATE_UNROLL
      for (int64_t v = 0; v < kVectors; ++v)
        Base::load(factors[v], panel + v * kLanes, kLanes);
      SERRATE_UNROLL
      for (int64_t i = 0; i < kRows; ++i) {
        T entry = patch.a[i][offset];
        SERRATE_UNROLL
        for (int64_t v = 0; v < kVectors; ++v)
          sums[i][v] += entry * factors[v];
      }
      panel += kPanel;
    }
    int64_t width = lesser(columns.size - begin, kPanel);
    bool isWhole = columns.second == 1 && width == kPanel;
    T tile[kRows][kPanel];
    SERRATE_UNROLL
    for (int64_t i = 0; i < kRows; ++i) {
      SERRATE_UNROLL
      for (int64_t v = 0; v < kVectors; ++v) {
        bool isStored = isWhole && i < patch.height;
        T *to = (isStored ? patch.c[i] + begin : tile[i]) + v * kLanes;
        Vector before{};
        if (isStored && accumulate)
          Base::load(before, to, kLanes);
        Base::store(to, before + sums[i][v], kLanes);
      }
    }
    for (int64_t j = 0; !isWhole && j < width; ++j)
      for (int64_t i = 0; i < patch.height; ++i) {
        T &entry = patch.c[i][(begin + j) * columns.second];
        entry = accumulate ? entry + tile[i][j] : tile[i][j];
      }
  }

  /// For so many columns from `begin` on, whose panels have been packed.
  SERRATE_ALWAYS_INLINE static void
  multiplyBlock(const WindowProduct<T> &product, TaskRange range,
                std::span<const int64_t> offsets, const T *panels,
                TaskRange columns, bool accumulate,
                const std::atomic<bool> &isInterrupted) {
    Odometer row(product.rows, range.begin);
    for (int64_t at = range.begin; at < range.end && !isInterrupted;
         at += kRows) {
      Patch patch{.height = lesser(range.end - at, kRows)};
      for (int64_t i = 0; i < kRows; ++i) {
        patch.a[i] = product.a + row.first;
        patch.c[i] = product.c + row.second;
        if (at + i + 1 < range.end)
          row.advance();
      }
      for (int64_t j = columns.begin; j < columns.end; j += kPanel)
        multiplyPatch(patch, offsets,
                      panels + (j - columns.begin) * std::ssize(offsets),
                      product.columns, j, accumulate);
    }
  }

  SERRATE_ALWAYS_INLINE static void
  run(const WindowProduct<T> &product, TaskRange range, bool accumulate,
      T *panels, const std::atomic<bool> &isInterrupted) {
    int64_t terms = countTrips(product.depth), count = product.columns.size;
    int64_t deepest = divideUp(terms, divideUp(terms, kDeepest));
    auto space = static_cast<int64_t>(kCachedPanelBytes / sizeof(T));
    int64_t blocks = divideUp(count, space / (deepest * kPanel) * kPanel);
    int64_t width = divideUp(count, blocks * kPanel) * kPanel;
    std::array<int64_t, kDeepest> offsets, inFilters;
    for (int64_t j = 0; j < count; j += width) {
      TaskRange columns{j, lesser(j + width, count)};
      Odometer term(product.depth, 0);
      for (int64_t done = 0; done < terms && !isInterrupted; done += deepest) {
        int64_t depth = lesser(deepest, terms - done);
        for (int64_t l = 0; l < depth; ++l, term.advance()) {
          offsets[l] = term.first;
          inFilters[l] = term.second;
        }
        for (int64_t at = j; at < columns.end; at += kPanel)
          pack(product.b + at * product.columns.first,
               std::span(inFilters).first(depth), product.columns.first,
               count - at, panels + (at - j) * depth);
        multiplyBlock(product, range, std::span(offsets).first(depth), panels,
                      columns, accumulate || done > 0, isInterrupted);
      }
    }
  }
};

} // namespace

template <typename T>
void WindowProduct<T>::run(IsaKind isa, TaskRange range, bool accumulate,
                           std::span<std::byte> room,
                           const std::atomic<bool> &isInterrupted) const {
  withIsa(isa, [&]<typename Isa>(Isa) SERRATE_ALWAYS_INLINE {
    Convolver<Isa, T>::run(*this, range, accumulate,
                           reinterpret_cast<T *>(room.data()), isInterrupted);
  });
}

template struct WindowProduct<float>;
template struct WindowProduct<double>;

} // namespace serrate::runtime::cpu
