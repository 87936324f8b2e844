//===- Product.cpp - One matrix product on one thread ---------------------===//
//
// b is packed into *panels* that are a few vectors wide. A *patch* of c, a few
// rows of a panel's width, stays in registers while each entry of a is spread
// over a vector and multiplied with a row of the panel. So a needs no packing,
// and a product of attention's tiles costs little more than its arithmetic.
//
//===----------------------------------------------------------------------===//

#include "Runtime/Cpu/Product.h"

#include "Runtime/Cpu/Panels.h"

#include <array>
#include <utility>

namespace serrate::runtime::cpu {
namespace {

/// What comes before the panels of a matrix that stays packed. Of its rows and
/// its columns, only one grows from product to product.
struct PackedMatrix {
  const void *source;
  int64_t rows, columns;
  std::array<int64_t, 5> restOfLine{};
};

template <typename Isa, typename T>
struct Multiplier : Panels<Isa, T> {
  using Base = Panels<Isa, T>;
  using Base::kLanes, Base::kPanel, Base::kRows, Base::kVectors;
  using Base::load, Base::store;
  using Vector = Base::Vector;
  /// A multiple of the rows of a patch.
  static constexpr int64_t kBand = 48;

  /// Interleaving the rows of two halves, once for each bit of a lane's number,
  /// transposes a square.
  template <int... Lane>
  SERRATE_ALWAYS_INLINE static void
  transpose(Vector (&square)[kLanes], std::integer_sequence<int, Lane...>) {
    SERRATE_UNROLL
    for (int round = 1; round < kLanes; round *= 2) {
      Vector next[kLanes];
      SERRATE_UNROLL
      for (int row = 0; row < kLanes / 2; ++row) {
        Vector upper = square[row], lower = square[row + kLanes / 2];
        next[2 * row] = __builtin_shufflevector(
            upper, lower, (Lane / 2 + Lane % 2 * kLanes)...);
        next[2 * row + 1] = __builtin_shufflevector(
            upper, lower, (kLanes / 2 + Lane / 2 + Lane % 2 * kLanes)...);
      }
      SERRATE_UNROLL
      for (int row = 0; row < kLanes; ++row)
        square[row] = next[row];
    }
  }

  /// Copies b, with zeros up to whole vectors, into rows that are `pitch`
  /// apart.
  SERRATE_ALWAYS_INLINE static void pack(const Matrix<const T> &b, T *to,
                                         int64_t pitch) {
    if (b.columnStride == 1 || b.columns == 1) {
      for (int64_t l = 0; l < b.rows; ++l)
        for (int64_t j = 0; j < b.columns; j += kLanes) {
          Vector entries;
          load(entries, b.data + l * b.rowStride + j, b.columns - j);
          store(to + l * pitch + j, entries, kLanes);
        }
    } else if (b.rowStride == 1) {
      for (int64_t j = 0; j < b.columns; j += kLanes)
        for (int64_t l = 0; l < b.rows; l += kLanes)
          packSquare(b.sliceColumns(j, kLanes).sliceRows(l, kLanes),
                     to + l * pitch + j, pitch);
    } else {
      for (int64_t l = 0; l < b.rows; ++l)
        for (int64_t j = 0; j < pitch; ++j)
          to[l * pitch + j] =
              j < b.columns ? b.data[l * b.rowStride + j * b.columnStride] : 0;
    }
  }

  SERRATE_ALWAYS_INLINE static void packSquare(const Matrix<const T> &b, T *to,
                                               int64_t pitch) {
    Vector square[kLanes];
    SERRATE_UNROLL
    for (int64_t j = 0; j < kLanes; ++j)
      load(square[j], b.data + lesser(j, b.columns - 1) * b.columnStride,
           j < b.columns ? b.rows : 0);
    transpose(square, std::make_integer_sequence<int, kLanes>());
    SERRATE_UNROLL
    for (int64_t l = 0; l < kLanes; ++l)
      if (l < b.rows)
        store(to + l * pitch, square[l], kLanes);
  }

  /// A patch that has fewer rows repeats its last, and does not store that.
  template <int64_t Rows, int64_t Vectors>
  SERRATE_ALWAYS_INLINE static void
  multiplyPatch(const Matrix<const T> &a, const T *panel, const Matrix<T> &c,
                bool accumulate, int64_t pitch = kPanel) {
    const T *rows[Rows];
    Vector sums[Rows][Vectors];
    SERRATE_UNROLL
    for (int64_t i = 0; i < Rows; ++i) {
      int64_t row = lesser(i, a.rows - 1);
      rows[i] = a.data + row * a.rowStride;
      SERRATE_UNROLL
      for (int64_t v = 0; v < Vectors; ++v) {
        sums[i][v] = Vector{};
        __builtin_prefetch(c.data + row * c.rowStride + v * kLanes, 1);
      }
    }
    for (int64_t l = 0; l < a.columns; ++l) {
      Vector factors[Vectors];
      SERRATE_UNROLL
      for (int64_t v = 0; v < Vectors; ++v)
        load(factors[v], panel + l * pitch + v * kLanes, kLanes);
      SERRATE_UNROLL
      for (int64_t i = 0; i < Rows; ++i) {
        T entry = rows[i][l * a.columnStride];
        SERRATE_UNROLL
        for (int64_t v = 0; v < Vectors; ++v)
          sums[i][v] += entry * factors[v];
      }
    }
    auto finish = [&](int64_t height, int64_t width) SERRATE_ALWAYS_INLINE {
      SERRATE_UNROLL
      for (int64_t i = 0; i < Rows; ++i) {
        SERRATE_UNROLL
        for (int64_t v = 0; v < Vectors; ++v) {
          if (i >= height)
            continue;
          T *to = c.data + i * c.rowStride + v * kLanes;
          int64_t count = v + 1 < Vectors ? kLanes : width - v * kLanes;
          Vector before{};
          if (accumulate)
            load(before, to, count);
          store(to, before + sums[i][v], count);
        }
      }
    };
    // A whole patch then has code of its own, without the tests.
    if (a.rows == Rows && c.columns == Vectors * kLanes)
      finish(Rows, Vectors * kLanes);
    else
      finish(a.rows, c.columns);
  }

  /// For c of one panel's width or less.
  template <int64_t Vectors = kVectors>
  SERRATE_ALWAYS_INLINE static void
  multiplyPanel(const Matrix<const T> &a, const T *panel, const Matrix<T> &c,
                bool accumulate, int64_t pitch = kPanel) {
    if constexpr (Vectors > 1)
      if (c.columns <= (Vectors - 1) * kLanes)
        return multiplyPanel<Vectors - 1>(a, panel, c, accumulate, pitch);
    for (int64_t i = 0; i < c.rows; i += kRows)
      multiplyPatch<kRows, Vectors>(a.sliceRows(i, kRows), panel,
                                    c.sliceRows(i, kRows), accumulate, pitch);
  }

  /// Copies each patch's rows of a transposed a into a run of their own, since
  /// entries that lie far apart would evict each other from the cache.
  SERRATE_ALWAYS_INLINE static void packBand(const Matrix<const T> &a, T *to) {
    constexpr int64_t ahead = 8;
    for (int64_t l = 0; l < a.columns; ++l) {
      const T *column = a.data + l * a.columnStride;
      for (int64_t i = 0; i < a.rows; i += kLineBytes / sizeof(T))
        __builtin_prefetch(column + ahead * a.columnStride + i);
      for (int64_t i = 0; i < a.rows; i += kRows) {
        T *run = to + i * a.columns + l * kRows;
        if (a.rows - i >= kRows)
          std::memcpy(run, column + i, kRows * sizeof(T));
        else
          std::memcpy(run, column + i, (a.rows - i) * sizeof(T));
      }
    }
  }

  /// For as much of b as fits into `panels`. A patch's rows of a stay in the
  /// first cache while all panels pass.
  SERRATE_ALWAYS_INLINE static void
  multiplyBlock(const Matrix<const T> &a, const Matrix<const T> &b,
                const Matrix<T> &c, bool accumulate, T *panels, T *band) {
    for (int64_t j = 0; j < b.columns; j += kPanel)
      pack(b.sliceColumns(j, kPanel), panels + j * b.rows, kPanel);
    bool packsRows =
        band && a.rowStride == 1 && a.columnStride != 1 && c.columns > kPanel;
    for (int64_t i = 0; i < c.rows; i += kRows) {
      Matrix<const T> rows = a.sliceRows(i, kRows);
      if (packsRows) {
        if (i % kBand == 0)
          packBand(a.sliceRows(i, kBand), band);
        rows = {band + i % kBand * a.columns, rows.rows, a.columns, 1, kRows};
      }
      for (int64_t j = 0; j < c.columns; j += kPanel)
        multiplyPanel(rows, panels + j * b.rows,
                      c.sliceRows(i, kRows).sliceColumns(j, kPanel),
                      accumulate);
    }
  }

  /// For whole panels of a row-major b, a few of whose rows stream by at once.
  template <int64_t Rows>
  SERRATE_ALWAYS_INLINE static void
  streamRows(const Matrix<const T> &a, const Matrix<const T> &b,
             const Matrix<T> &c, bool accumulate) {
    constexpr int64_t depth = 12;
    for (int64_t l = 0; l < a.columns; l += depth)
      for (int64_t j = 0; j < c.columns; j += kPanel)
        for (int64_t i = 0; i < c.rows; i += Rows)
          multiplyPatch<Rows, kVectors>(
              a.sliceRows(i, Rows).sliceColumns(l, depth),
              b.data + l * b.rowStride + j,
              c.sliceRows(i, Rows).sliceColumns(j, kPanel), accumulate || l > 0,
              b.rowStride);
  }

  /// Each entry of a patch is the product of two runs of adjacent entries.
  template <int64_t Rows, int64_t Columns>
  SERRATE_ALWAYS_INLINE static void
  dotPatch(const Matrix<const T> &a, const Matrix<const T> &b,
           const Matrix<T> &c, bool accumulate) {
    Vector sums[Rows][Columns] = {};
    auto add = [&](int64_t l, int64_t count) SERRATE_ALWAYS_INLINE {
      Vector factors[Columns];
      SERRATE_UNROLL
      for (int64_t j = 0; j < Columns; ++j) {
        const T *run = b.data + lesser(j, b.columns - 1) * b.columnStride + l;
        load(factors[j], run, count);
        __builtin_prefetch(run + Columns * b.columnStride);
      }
      SERRATE_UNROLL
      for (int64_t i = 0; i < Rows; ++i) {
        Vector entries;
        load(entries, a.data + lesser(i, a.rows - 1) * a.rowStride + l, count);
        SERRATE_UNROLL
        for (int64_t j = 0; j < Columns; ++j)
          sums[i][j] += entries * factors[j];
      }
    };
    int64_t l = 0;
    for (; l + kLanes <= a.columns; l += kLanes)
      add(l, kLanes);
    if (l < a.columns)
      add(l, a.columns - l);
    SERRATE_UNROLL
    for (int64_t i = 0; i < Rows; ++i) {
      SERRATE_UNROLL
      for (int64_t j = 0; j < Columns; ++j) {
        if (i >= c.rows || j >= c.columns)
          continue;
        T &entry = c.data[i * c.rowStride + j], total = 0;
        SERRATE_UNROLL
        for (int64_t lane = 0; lane < kLanes / 2; ++lane)
          total += sums[i][j][lane] + sums[i][j][lane + kLanes / 2];
        entry = accumulate ? entry + total : total;
      }
    }
  }

  template <int64_t Rows, int64_t Columns>
  SERRATE_ALWAYS_INLINE static void
  streamColumns(const Matrix<const T> &a, const Matrix<const T> &b,
                const Matrix<T> &c, bool accumulate) {
    for (int64_t j = 0; j < c.columns; j += Columns)
      for (int64_t i = 0; i < c.rows; i += Rows)
        dotPatch<Rows, Columns>(
            a.sliceRows(i, Rows), b.sliceColumns(j, Columns),
            c.sliceRows(i, Rows).sliceColumns(j, Columns), accumulate);
  }

  /// Whether b is as good as packed: whole vectors, all in the first cache.
  SERRATE_ALWAYS_INLINE static bool isCompact(const Matrix<const T> &b) {
    constexpr int64_t cached = kSmallProductRoom / 2 / sizeof(T);
    return b.columnStride == 1 && b.columns % kLanes == 0 &&
           b.rowStride == b.columns && b.rows <= cached / b.columns;
  }

  SERRATE_ALWAYS_INLINE static void runCompact(const Matrix<const T> &a,
                                               const Matrix<const T> &b,
                                               const Matrix<T> &c,
                                               bool accumulate) {
    for (int64_t i = 0; i < c.rows; i += kBand)
      for (int64_t j = 0; j < c.columns; j += kPanel)
        multiplyPanel(a.sliceRows(i, kBand), b.data + j,
                      c.sliceRows(i, kBand).sliceColumns(j, kPanel), accumulate,
                      b.rowStride);
  }

  /// With so few rows, to pack b would take longer than to multiply by it.
  /// Returns how many of the columns it has done.
  SERRATE_ALWAYS_INLINE static int64_t runUnpacked(const Matrix<const T> &a,
                                                   const Matrix<const T> &b,
                                                   const Matrix<T> &c,
                                                   bool accumulate) {
    if (b.rowStride == 1 && a.columnStride == 1 && a.columns >= 4 * kLanes) {
      c.rows == 1 ? streamColumns<1, 6>(a, b, c, accumulate)
                  : streamColumns<4, 3>(a, b, c, accumulate);
      return c.columns;
    }
    int64_t width = b.columnStride == 1 ? c.columns / kPanel * kPanel : 0;
    c.rows == 1 ? streamRows<1>(a, b, c.sliceColumns(0, width), accumulate)
                : streamRows<4>(a, b, c.sliceColumns(0, width), accumulate);
    return width;
  }

  SERRATE_ALWAYS_INLINE static void run(const Matrix<const T> &a,
                                        const Matrix<const T> &b,
                                        const Matrix<T> &c, bool accumulate,
                                        std::span<std::byte> room) {
    T *panels = reinterpret_cast<T *>(room.data()), *band = nullptr;
    auto space = static_cast<int64_t>(room.size() / sizeof(T));
    int64_t deepest = lesser<int64_t>(space / kPanel, 2048 / sizeof(T));
    int64_t depth = divideUp(a.columns, divideUp(a.columns, deepest));
    if (room.size() > kSmallProductRoom) {
      space -= depth * kBand;
      band = panels + space;
      // The panels should stay in the second cache, unless each block of them
      // takes another packing of a.
      if (a.columnStride == 1)
        space = lesser<int64_t>(space, kCachedPanelBytes / sizeof(T));
    }
    int64_t blocks = divideUp(c.columns, space / (depth * kPanel) * kPanel);
    int64_t width = divideUp(c.columns, blocks * kPanel) * kPanel;
    for (int64_t j = 0; j < c.columns; j += width)
      for (int64_t l = 0; l < a.columns; l += depth)
        multiplyBlock(a.sliceColumns(l, depth),
                      b.sliceColumns(j, width).sliceRows(l, depth),
                      c.sliceColumns(j, width), accumulate || l > 0, panels,
                      band);
  }

  /// Packs only what earlier products have not. Each panel has `room` rows.
  SERRATE_ALWAYS_INLINE static void
  runPacked(const Matrix<const T> &a, const Matrix<const T> &b,
            const Matrix<T> &c, bool accumulate, PackedMatrix &packed,
            int64_t room) {
    if (packed.source != b.data)
      packed = {b.data, 0, 0};
    T *panels = reinterpret_cast<T *>(&packed + 1);
    for (int64_t j = 0; j < b.columns; j += kPanel) {
      Matrix<const T> panel = b.sliceColumns(j, kPanel);
      int64_t done = j + panel.columns <= packed.columns ? packed.rows : 0;
      if (done < b.rows)
        pack(panel.sliceRows(done, b.rows), panels + j * room + done * kPanel,
             kPanel);
    }
    packed = {b.data, std::max(packed.rows, b.rows),
              std::max(packed.columns, b.columns)};

    // A block of the panels stays in the first cache while all rows pass.
    constexpr auto space =
        static_cast<int64_t>(kSmallProductRoom / 2 / sizeof(T));
    int64_t depth =
        lesser(a.columns, space / lesser(kPanel * 4,
                                         divideUp(c.columns, kPanel) * kPanel));
    int64_t width = std::max(space / depth / kPanel, int64_t{1}) * kPanel;
    for (int64_t l = 0; l < a.columns; l += depth)
      for (int64_t first = 0; first < c.columns; first += width)
        for (int64_t i = 0; i < c.rows; i += kBand)
          for (int64_t j = first; j < lesser(first + width, c.columns);
               j += kPanel)
            multiplyPanel(a.sliceRows(i, kBand).sliceColumns(l, depth),
                          panels + j * room + l * kPanel,
                          c.sliceRows(i, kBand).sliceColumns(j, kPanel),
                          accumulate || l > 0);
  }
};

} // namespace

template <typename T>
void multiply(IsaKind isa, Matrix<const T> a, Matrix<const T> b, Matrix<T> c,
              bool accumulate, std::span<std::byte> room) {
  if (c.rows == 0 || c.columns == 0)
    return;
  if (a.columns == 0) {
    for (int64_t i = 0; !accumulate && i < c.rows; ++i)
      std::fill_n(c.data + i * c.rowStride, c.columns, 0);
    return;
  }
  withIsa(isa, [&]<typename Isa>(Isa) SERRATE_ALWAYS_INLINE {
    if (c.rows > kFewRows && a.columnStride == 1 &&
        Multiplier<Isa, T>::isCompact(b))
      return Multiplier<Isa, T>::runCompact(a, b, c, accumulate);
    int64_t done = c.rows <= kFewRows
                       ? Multiplier<Isa, T>::runUnpacked(a, b, c, accumulate)
                       : 0;
    if (done < c.columns)
      Multiplier<Isa, T>::run(a, b.sliceColumns(done, c.columns),
                              c.sliceColumns(done, c.columns), accumulate,
                              room);
  });
}

template void multiply(IsaKind, Matrix<const float>, Matrix<const float>,
                       Matrix<float>, bool, std::span<std::byte>);
template void multiply(IsaKind, Matrix<const double>, Matrix<const double>,
                       Matrix<double>, bool, std::span<std::byte>);

template <typename T>
static void multiplyTile(const int64_t *descriptor, const void *left,
                         const void *right, void *result, bool accumulate,
                         void *packed) {
  int64_t m = descriptor[0], n = descriptor[1], k = descriptor[2];
  Matrix<const T> a{static_cast<const T *>(left), m, k, descriptor[3],
                    descriptor[4]};
  Matrix<const T> b{static_cast<const T *>(right), k, n, descriptor[5],
                    descriptor[6]};
  Matrix<T> c{static_cast<T *>(result), m, n, descriptor[7], 1};
  if (packed && m > 0 && n > 0 && k > 0)
    return withIsa(detectIsa(), [&]<typename Isa>(Isa) SERRATE_ALWAYS_INLINE {
      Multiplier<Isa, T>::runPacked(a, b, c, accumulate,
                                    *static_cast<PackedMatrix *>(packed),
                                    descriptor[9]);
    });
  alignas(kLineBytes) std::byte room[kSmallProductRoom];
  multiply<T>(detectIsa(), a, b, c, accumulate, room);
}

} // namespace serrate::runtime::cpu

void serrate_cpu_tile_product(SerrateElementType type,
                              const int64_t *descriptor, const void *a,
                              const void *b, void *c, int32_t accumulate,
                              void *packed) {
  using serrate::runtime::cpu::multiplyTile;
  (type == SERRATE_F64
       ? multiplyTile<double>
       : multiplyTile<float>)(descriptor, a, b, c, accumulate != 0, packed);
}
