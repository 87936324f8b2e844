//===- RowWriter.cpp - Copying and filling rows of a result ---------------===//

#include "Runtime/Cpu/RowWriter.h"

#include <sys/mman.h>
#include <unistd.h>

#include <bit>

namespace serrate::runtime::cpu {

/// Shorter runs have too few whole cache lines to gain from streaming.
static constexpr int64_t kMinStreamedBytes = 2 * kLineBytes;

static int64_t bytesToLine(const char *address) {
  return static_cast<int64_t>(-reinterpret_cast<uintptr_t>(address) %
                              kLineBytes);
}

template <typename Isa>
SERRATE_SHARED static void streamCopy(char *to, const char *from,
                                      int64_t bytes) {
  int64_t done = bytesToLine(to);
  if (done > 0)
    std::memcpy(to, from, done);
  for (; done + kLineBytes <= bytes; done += kLineBytes)
    Isa::streamLine(to + done, from + done);
  if (done < bytes)
    std::memcpy(to + done, from + done, bytes - done);
}

/// Fills with a pattern whose period divides 8. `phase` is the offset of `to`
/// in the result.
template <typename Isa>
SERRATE_SHARED static void fillWords(char *to, int64_t bytes, int64_t phase,
                                     uint64_t bits, bool isStreaming) {
  uint64_t line[kLineBytes / 8];
  auto startLineAt = [&](int64_t done) SERRATE_ALWAYS_INLINE {
    for (uint64_t &word : line)
      word = std::rotr(bits, static_cast<int>((phase + done) % 8 * 8));
  };
  int64_t done = lesser(bytesToLine(to), bytes);
  if (done > 0) {
    startLineAt(0);
    std::memcpy(to, line, done);
  }
  startLineAt(done);
  if (isStreaming)
    for (; done + kLineBytes <= bytes; done += kLineBytes)
      Isa::streamLine(to + done, line);
  for (; done + kLineBytes <= bytes; done += kLineBytes)
    std::memcpy(to + done, line, kLineBytes);
  if (done < bytes)
    std::memcpy(to + done, line, bytes - done);
}

/// Fills with any pattern, by doubling what is there.
static void fillByDoubling(char *to, int64_t bytes, int64_t phase,
                           Pattern pattern) {
  int64_t done = lesser<int64_t>(pattern.period, bytes);
  for (int64_t i = 0; i < done; ++i)
    to[i] = pattern.byteAt(phase + i);
  for (; done < bytes; done *= 2)
    std::memcpy(to + done, to, lesser(done, bytes - done));
}

void RowWindow::populate() const {
#ifdef MADV_POPULATE_WRITE
  auto pageOf = [](char *address) {
    return address - reinterpret_cast<uintptr_t>(address) % getpagesize();
  };
  unsigned char state = 0;
  if (mincore(pageOf(result + (begin + end) / 2), 1, &state) != 0 || state & 1)
    return;
  // One call takes two thirds of the time of a fault for each small page. If it
  // fails, the faults happen as usual.
  char *first = pageOf(result + begin);
  madvise(first, result + end - first, MADV_POPULATE_WRITE);
#endif
}

void RowWindow::fill(int64_t from, int64_t to) const {
  from = greater(from, begin);
  int64_t bytes = lesser(to, end) - from;
  if (bytes <= 0)
    return;
  bool streams = isStreaming && bytes >= kMinStreamedBytes;
  if (padding.period == 1 && !streams)
    std::memset(result + from, padding.byteAt(0), bytes);
  else if (!padding.fillsWord())
    fillByDoubling(result + from, bytes, from, padding);
  else
    withIsa(isa, [&]<typename Isa>(Isa) SERRATE_ALWAYS_INLINE {
      fillWords<Isa>(result + from, bytes, from, padding.bits, streams);
    });
}

void RowWindow::write(int64_t at, int64_t size, const char *source,
                      int64_t copied) const {
  int64_t from = greater(at, begin);
  int64_t bytes = lesser(at + copied, end) - from;
  if (isStreaming && bytes >= kMinStreamedBytes)
    withIsa(isa, [&]<typename Isa>(Isa) SERRATE_ALWAYS_INLINE {
      streamCopy<Isa>(result + from, source + (from - at), bytes);
    });
  else if (bytes > 0)
    std::memcpy(result + from, source + (from - at), bytes);
  fill(at + copied, at + size);
}

} // namespace serrate::runtime::cpu
