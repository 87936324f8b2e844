//===- Sort.cpp - A stable sort of one line -------------------------------===//

#include "Runtime/Cpu/Isa.h"
#include "Runtime/Elements.h"

#include <algorithm>
#include <array>
#include <limits>
#include <span>
#include <utility>

namespace serrate::runtime {
namespace {

template <typename Word>
struct SortEntry {
  Word key, position;

  bool operator<(const SortEntry &other) const {
    if constexpr (sizeof(Word) == 4)
      return (uint64_t{key} << 32 | position) <
             (uint64_t{other.key} << 32 | other.position);
    else
      return key != other.key ? key < other.key : position < other.position;
  }
};

/// An unsigned number that orders as the value does.
template <typename Word, typename Value>
Word toKey(Value value) {
  constexpr Word sign = Word{1} << (8 * sizeof(Word) - 1);
  if constexpr (std::is_integral_v<Value>) {
    return static_cast<Word>(static_cast<std::make_signed_t<Word>>(value)) ^
           sign;
  } else {
    using Real = std::conditional_t<sizeof(Word) == 4, float, double>;
    // Adding zero makes -0.0 positive.
    auto bits = std::bit_cast<Word>(static_cast<Real>(value) + Real{0});
    Word isNegative = Word{0} - (bits >> (8 * sizeof(Word) - 1));
    return (bits ^ (isNegative | sign)) | (std::isnan(value) ? ~Word{0} : 0);
  }
}

/// Runs a loop that the compiler can vectorize, with the widest vectors.
auto inVectors(const auto &loop) {
  return cpu::withIsa(cpu::detectIsa(),
                      [&](auto) SERRATE_ALWAYS_INLINE { return loop(); });
}

/// The least and the greatest key. `std::minmax` would branch on each pair.
template <typename Word>
std::pair<Word, Word> findRange(int64_t size, auto keyAt) {
  return inVectors([&]() SERRATE_ALWAYS_INLINE {
    Word least = ~Word{0}, most = 0;
    for (int64_t at = 0; at < size; ++at) {
      least = std::min(least, keyAt(at));
      most = std::max(most, keyAt(at));
    }
    return std::pair(least, most);
  });
}

constexpr int mostDigitBits = 14;

/// A wider digit saves passes, but its counts must be few beside the entries,
/// and a pass that writes to more places at once misses the cache more often.
int chooseDigitBits(int keyBits, size_t size) {
  int affordable = std::max<int>(std::bit_width(size) - 2, 7);
  if (keyBits <= std::min(affordable, mostDigitBits) && size <= 1 << 17)
    return keyBits;
  int widest = std::clamp(affordable, 8, 11);
  int passes = (keyBits + widest - 1) / widest;
  return (keyBits + passes - 1) / passes;
}

/// By one digit after another, and only those in which the keys differ.
template <typename Word>
std::span<SortEntry<Word>> sortByDigits(std::span<SortEntry<Word>> entries,
                                        std::span<SortEntry<Word>> spare) {
  auto [least, most] = findRange<Word>(
      entries.size(), [entries](int64_t at) { return entries[at].key; });
  int bits = std::bit_width(most - least);
  if (bits == 0)
    return entries;
  int digitBits = chooseDigitBits(bits, entries.size());
  std::array<Word, 1 << mostDigitBits> counters;
  std::span places(counters.data(), size_t{1} << digitBits);
  for (int shift = 0; shift < bits; shift += digitBits) {
    auto digitOf = [=, mask = places.size() - 1](SortEntry<Word> entry) {
      return (entry.key - least) >> shift & mask;
    };
    std::ranges::fill(places, 0);
    for (auto entry : entries)
      ++places[digitOf(entry)];
    if (places[digitOf(entries[0])] == entries.size())
      continue;
    Word begin = 0;
    for (Word &place : places)
      begin += std::exchange(place, begin);
    for (auto entry : entries)
      spare[places[digitOf(entry)]++] = entry;
    std::swap(entries, spare);
  }
  return entries;
}

struct SortedLine {
  bool descending;
  int64_t size, first, stride;
  const void *input;
  void *sorted;
  int64_t *order;
  void *scratch;
};

constexpr int64_t blockSize = 16;

/// A key that at least `count` entries do not exceed, and seldom many more. The
/// entries are dealt into groups, so the least keys of any `count` groups
/// belong to `count` entries. `room` is for a key of each group.
template <typename Word>
Word findLimit(int64_t count, int64_t size, Word *room, auto keyAt) {
  int64_t groups = std::min(size, (count / 4 + 1) * blockSize);
  std::fill_n(room, groups, ~Word{0});
  inVectors([=]() SERRATE_ALWAYS_INLINE {
    for (int64_t begin = 0; begin < size; begin += groups)
      for (int64_t at = 0, end = std::min(groups, size - begin); at < end; ++at)
        room[at] = std::min(room[at], keyAt(begin + at));
  });
  std::nth_element(room, room + count - 1, room + groups);
  return room[count - 1];
}

/// Puts the first `count` entries of the order at the start of `best`, which
/// has room for all.
template <typename Word>
void findBest(std::span<SortEntry<Word>> best, int64_t count, auto keyAt) {
  int64_t size = std::ssize(best);
  Word limit =
      findLimit(count, size, reinterpret_cast<Word *>(best.data()), keyAt);
  int64_t found = inVectors([=]() SERRATE_ALWAYS_INLINE {
    int64_t taken = 0;
    auto take = [&](int64_t begin, int64_t end) SERRATE_ALWAYS_INLINE {
      for (int64_t at = begin; at < end; ++at) {
        Word key = keyAt(at);
        best[taken] = {key, static_cast<Word>(at)};
        // Of equal keys, the earlier wins.
        taken += (key < limit) | ((key == limit) & (taken < count));
      }
    };
    int64_t begin = 0;
    for (; begin + blockSize <= size; begin += blockSize) {
      Word least = ~Word{0};
      for (int64_t at = 0; at < blockSize; ++at)
        least = std::min(least, keyAt(begin + at));
      if (least <= limit)
        take(begin, begin + blockSize);
    }
    take(begin, size);
    return taken;
  });
  std::nth_element(best.begin(), best.begin() + count, best.begin() + found);
  std::sort(best.begin(), best.begin() + count);
}

template <typename Element, typename Word>
void sortLine(const SortedLine &line, auto keyOf) {
  using Entry = SortEntry<Word>;
  const auto *input = static_cast<const Element::Stored *>(line.input);
  Word flip = line.descending ? ~Word{0} : 0;
  auto keyAt = [=, stride = line.stride](int64_t at) -> Word {
    return keyOf(Element::load(input[at * stride])) ^ flip;
  };
  std::span entries(static_cast<Entry *>(line.scratch), line.size);
  std::span spare(entries.data() + line.size, line.size);
  constexpr int64_t fewEntries = 64, smallShare = 16;
  if (line.first * smallShare <= line.size) {
    // Without a stride in the way, the compiler loads whole vectors.
    if (line.stride == 1)
      findBest(entries, line.first, [=](int64_t at) -> Word {
        return keyOf(Element::load(input[at])) ^ flip;
      });
    else
      findBest(entries, line.first, keyAt);
  } else {
    inVectors([=]() SERRATE_ALWAYS_INLINE {
      for (size_t at = 0; at < entries.size(); ++at)
        entries[at] = {keyAt(at), static_cast<Word>(at)};
    });
    if (line.size > fewEntries) {
      entries = sortByDigits<Word>(entries, spare);
    } else {
      // Counting has no branches to mispredict.
      for (Entry entry : entries)
        spare[std::count_if(entries.begin(), entries.end(), [&](Entry other) {
          return other < entry;
        })] = entry;
      entries = spare;
    }
  }
  for (int64_t at = 0; at < line.first; ++at) {
    auto from = static_cast<int64_t>(entries[at].position);
    line.order[at * line.stride] = from;
    static_cast<Element::Stored *>(line.sorted)[at * line.stride] =
        input[from * line.stride];
  }
}

/// Keys of 32 bits where they will do, as for most 64-bit integers.
template <typename Element>
void sortWithShortestKeys(const SortedLine &line) {
  using Value = Element::Value;
  constexpr uint32_t most = std::numeric_limits<uint32_t>::max();
  if constexpr (sizeof(Value) <= 4) {
    if (line.size <= most)
      return sortLine<Element, uint32_t>(
          line, [](Value x) { return toKey<uint32_t>(x); });
  } else if constexpr (std::is_integral_v<Value>) {
    const auto *input = static_cast<const Element::Stored *>(line.input);
    auto [low, high] =
        findRange<uint64_t>(line.size, [=, stride = line.stride](int64_t at) {
          return toKey<uint64_t>(Element::load(input[at * stride]));
        });
    if (line.size <= most && high - low <= most)
      return sortLine<Element, uint32_t>(line, [low](Value x) {
        return static_cast<uint32_t>(toKey<uint64_t>(x) - low);
      });
  }
  sortLine<Element, uint64_t>(line, [](Value x) { return toKey<uint64_t>(x); });
}

} // namespace
} // namespace serrate::runtime

void serrate_cpu_sort(SerrateElementType type, int32_t descending, int64_t size,
                      int64_t first, int64_t stride, const void *input,
                      void *sorted, int64_t *order, void *scratch) {
  using namespace serrate::runtime;
  if (first == 0)
    return;
  SortedLine line{descending != 0, size,   first, stride,
                  input,           sorted, order, scratch};
  visitElement(type, [&]<typename Element>(Element) {
    sortWithShortestKeys<Element>(line);
  });
}
