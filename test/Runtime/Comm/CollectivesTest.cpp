// These tests run on every transport. They don't stop at a failed expectation,
// since the other devices would not know.

#include "Layout/Exchange.h"
#include "Runtime/Comm/Devices.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <bit>

using namespace serrate::layout;
using namespace serrate::test;

namespace {

constexpr int64_t deviceCount = 6;
constexpr StridedAxis x{3, 2}, y{1, 3};
const std::vector<Axes> groups{{}, {x}, {y}, {x, y}, {y, x}};

/// A box of the matrix whose elements name their own position.
std::vector<int32_t> fill(const Box &box, int64_t scale = 1) {
  std::vector<int32_t> elements;
  for (int64_t i = box[0].begin; i < box[0].end; ++i)
    for (int64_t j = box[1].begin; j < box[1].end; ++j)
      elements.push_back(static_cast<int32_t>((1 + 100 * i + j) * scale));
  return elements;
}

Box split(const std::vector<int64_t> &shape, int64_t dim, const Axes &axes,
          int64_t device) {
  Box box{{0, shape[0]}, {0, shape[1]}};
  box[dim] = chunk(shape[dim], axes, device);
  return box;
}

/// Calls `body` for every group, and for shapes that split evenly, unevenly and
/// into empty pieces. It returns the bytes that the device should have sent.
template <typename Body>
void forEachCase(Body body) {
  runOnDevices(deviceCount, [&](SerrateContext *context) {
    for (const Axes &axes : groups)
      for (const auto &shape :
           {std::vector<int64_t>{6, 12}, {7, 4}, {1, 2}, {0, 3}})
        for (int64_t dim : {0, 1}) {
          context->traffic = {};
          double bytes = body(context, axes, shape, dim);
          EXPECT_DOUBLE_EQ(serrate_bytes_sent(context), bytes);
        }
    return context->status;
  });
}

double getRemoteShare(size_t elements, const Axes &axes) {
  auto members = static_cast<double>(groupSize(axes));
  return 4.0 * static_cast<double>(elements) * (members - 1) / members;
}

int64_t sumMembers(const Axes &axes, int64_t device) {
  int64_t sum = 0;
  for (int64_t index = 0; index < groupSize(axes); ++index)
    sum += groupMember(axes, device, index);
  return sum;
}

TEST(Collectives, AllGather) {
  forEachCase([](SerrateContext *context, auto &axes, auto &shape, auto dim) {
    auto input = fill(split(shape, dim, axes, context->deviceIndex));
    std::vector<int32_t> output(shape[0] * shape[1]);
    COLLECTIVE(all_gather)(context, encode(axes).data(), 4, 2, shape.data(),
                           dim, Placed(context, input),
                           Placed(context, output));
    EXPECT_EQ(output, fill(split(shape, dim, {}, 0)));
    return getRemoteShare(output.size(), axes);
  });
}

TEST(Collectives, ReduceScatter) {
  forEachCase([](SerrateContext *context, auto &axes, auto &shape, auto dim) {
    int64_t device = context->deviceIndex;
    auto input = fill(split(shape, dim, {}, 0), device);
    auto expected =
        fill(split(shape, dim, axes, device), sumMembers(axes, device));
    std::vector<int32_t> output(expected.size());
    COLLECTIVE(reduce_scatter)(context, encode(axes).data(), SERRATE_I32,
                               SERRATE_SUM, 2, shape.data(), dim,
                               Placed(context, input), Placed(context, output));
    EXPECT_EQ(output, expected);
    return getRemoteShare(input.size(), axes);
  });
}

TEST(Collectives, AllToAll) {
  forEachCase([](SerrateContext *context, auto &axes, auto &shape, auto dim) {
    auto input = fill(split(shape, dim, axes, context->deviceIndex));
    auto expected = fill(split(shape, 1 - dim, axes, context->deviceIndex));
    std::vector<int32_t> output(expected.size());
    COLLECTIVE(all_to_all)(context, encode(axes).data(), 4, 2, shape.data(),
                           dim, 1 - dim, Placed(context, input),
                           Placed(context, output));
    EXPECT_EQ(output, expected);
    int64_t kept = chunk(shape[0], axes, context->deviceIndex).size() *
                   chunk(shape[1], axes, context->deviceIndex).size();
    return 4.0 * static_cast<double>(std::ssize(input) - kept);
  });
}

TEST(Collectives, Route) {
  // Each row has two entries, which name its sender and its receiver.
  auto countRows = [](int64_t from, int64_t to) { return (from + 2 * to) % 3; };
  runOnDevices(deviceCount, [&](SerrateContext *context) {
    for (const Axes &axes : groups) {
      int64_t own = indexInGroup(axes, context->deviceIndex);
      std::vector<int64_t> sent, received, input, expected;
      for (int64_t peer = 0; peer < groupSize(axes); ++peer) {
        sent.push_back(countRows(own, peer));
        received.push_back(countRows(peer, own));
        for (int64_t row = 0; row < sent.back(); ++row)
          input.insert(input.end(), {own, peer});
        for (int64_t row = 0; row < received.back(); ++row)
          expected.insert(expected.end(), {peer, own});
      }
      std::vector<int64_t> output(expected.size());
      context->traffic = {};
      COLLECTIVE(route)(context, encode(axes).data(), 16, sent.data(),
                        Placed(context, input), std::ssize(input) / 2,
                        received.data(), Placed(context, output),
                        std::ssize(output) / 2);
      EXPECT_EQ(output, expected);
      EXPECT_EQ(serrate_bytes_sent(context),
                8 * std::ssize(input) - 16 * sent[own]);
    }
    return context->status;
  });
}

TEST(Collectives, Permute) {
  runOnDevices(deviceCount, [](SerrateContext *context) {
    Axes from{x, y}, to{y, x};
    int64_t given = indexInGroup(from, context->deviceIndex);
    int64_t wanted = indexInGroup(to, context->deviceIndex);
    std::vector<char> input(given, static_cast<char>(given)), output(wanted);
    COLLECTIVE(permute)(context, encode(from).data(), encode(to).data(),
                        Placed(context, input), given, Placed(context, output),
                        wanted);
    EXPECT_EQ(output, std::vector<char>(wanted, static_cast<char>(wanted)));
    EXPECT_EQ(serrate_bytes_sent(context), given == wanted ? 0 : given);
    return context->status;
  });
}

TEST(Collectives, AllReduceAddsInTheOrderOfTheGroup) {
  auto term = [](int64_t device, int64_t i) {
    auto number = static_cast<float>(1 + (device * 7919 + i * 31) % 1000);
    // NCCL has its own order, in which whole numbers have the same sum.
    return isOnGpu ? number : 1 / number;
  };
  runOnDevices(deviceCount, [&](SerrateContext *context) {
    int64_t device = context->deviceIndex;
    for (const Axes &axes : groups) {
      for (int64_t size : {0, 1, 7, isOnGpu ? 4001 : 70001}) {
        std::vector<float> inPlace(size), expected(size);
        for (int64_t i = 0; i < size; ++i) {
          inPlace[i] = term(device, i);
          for (int64_t index = 0; index < groupSize(axes); ++index)
            expected[i] += term(groupMember(axes, device, index), i);
        }
        std::vector<int8_t> own{static_cast<int8_t>(device), 1, 2, 3},
            largest(4);
        int64_t descriptor[] = {4,    SERRATE_I8,  SERRATE_MAX,
                                size, SERRATE_F32, SERRATE_SUM};
        context->traffic = {};
        {
          Placed terms(context, own), result(context, largest),
              both(context, inPlace);
          const void *inputs[] = {terms, both};
          void *outputs[] = {result, both};
          COLLECTIVE(all_reduce)(context, encode(axes).data(), 2, descriptor,
                                 inputs, outputs);
        }
        EXPECT_EQ(inPlace, expected);
        EXPECT_EQ(largest[0], groupMember(axes, device, groupSize(axes) - 1));
        EXPECT_EQ(largest[3], 3);
        EXPECT_DOUBLE_EQ(serrate_bytes_sent(context),
                         2 * getRemoteShare(size + 1, axes));
      }
    }
    return context->status;
  });
}

/// A cut for Layout and, with the counts that it points to, for the C ABI.
struct TestCut {
  Cut cut;
  std::vector<int64_t> counts;

  void appendTo(std::vector<int64_t> &list) const {
    WindowBounds window = cut.window.value_or(WindowBounds());
    list.insert(list.end(),
                {(cut.fenceposts ? SERRATE_CUT_IS_FENCEPOSTS : 0) +
                     (cut.window ? SERRATE_CUT_HAS_WINDOW : 0),
                 counts.empty() ? 0 : std::bit_cast<int64_t>(counts.data()),
                 window.rows, window.scale, window.offset, window.halo,
                 window.divisor});
    std::ranges::copy(encode(cut.axes), std::back_inserter(list));
  }
};
using TestLayout = std::array<TestCut, 2>;

std::vector<TestLayout> listLayouts(bool withHalos) {
  std::vector<TestLayout> layouts;
  for (const Axes &rows : groups) {
    for (const Axes &columns : groups) {
      if (std::ranges::find_first_of(rows, columns) != rows.end())
        continue;
      TestCut plain{{rows}}, other{{columns}};
      layouts.push_back({plain, other});
      if (rows.empty())
        continue;
      TestCut jagged = plain, posts = plain, halo = plain;
      jagged.counts = {0, 3, 0, 1, 1, 0};
      jagged.counts.resize(groupSize(rows));
      jagged.cut.setCounts(jagged.counts);
      posts.cut.fenceposts = true;
      halo.cut.window =
          WindowBounds{.rows = 3, .scale = 2, .offset = -1, .halo = 1};
      layouts.push_back({jagged, other});
      layouts.push_back({posts, other});
      if (withHalos)
        layouts.push_back({halo, other});
    }
  }
  return layouts;
}

void checkExchange(SerrateContext *context, const std::vector<int64_t> &shape,
                   const TestLayout &from, const TestLayout &to,
                   const Axes &spread) {
  int64_t device = context->deviceIndex;
  Exchange plan{
      shape, {from[0].cut, from[1].cut}, {to[0].cut, to[1].cut}, spread};
  std::vector<int64_t> fromCuts, toCuts;
  for (int dim : {0, 1}) {
    from[dim].appendTo(fromCuts);
    to[dim].appendTo(toCuts);
  }
  Range rows = plan.needed(device)[0];
  std::array<int64_t, 2> range;
  serrate_shard_range(context, shape[0], toCuts.data(), range.data());
  EXPECT_EQ(range, (std::array{rows.begin, rows.size()}));

  auto input = fill(plan.held(device)), expected = fill(plan.needed(device));
  std::vector<int32_t> output(expected.size());
  context->traffic = {};
  COLLECTIVE(exchange)(context, 4, 2, shape.data(), fromCuts.data(),
                       toCuts.data(), encode(spread).data(),
                       Placed(context, input), Placed(context, output));
  EXPECT_EQ(output, expected);
  EXPECT_EQ(serrate_bytes_sent(context),
            4 * plan.elementsSent(deviceCount)[device]);
}

TEST(Collectives, ExchangeBetweenAllLayouts) {
  auto sources = listLayouts(false), targets = listLayouts(true);
  runOnDevices(deviceCount, [&](SerrateContext *context) {
    int64_t pairs = 0;
    for (const TestLayout &from : sources) {
      Axes unused{x, y};
      for (const TestCut &dim : from)
        for (StridedAxis axis : dim.cut.axes)
          std::erase(unused, axis);
      for (const TestLayout &to : targets) {
        // The plans are the same on a GPU, whose stand-in is slow.
        if (isOnGpu && ++pairs % 13 != 0)
          continue;
        checkExchange(context, {7, 5}, from, to, {});
        checkExchange(context, {5, 2}, from, to, unused);
      }
      checkExchange(context, {0, 2}, from, targets.back(), {});
    }
    return context->status;
  });
}

TEST(Collectives, SeveralGoOnAtOnceAndEndInOrder) {
  runOnDevices(deviceCount, [](SerrateContext *context) {
    std::vector<int64_t> shape{7, 4}, axes = encode(Axes{y});
    Box whole{{0, 7}, {0, 4}}, own = split(shape, 0, {y}, context->deviceIndex);
    std::vector<int32_t> piece = fill(own), terms = fill(whole),
                         gathered(terms.size()), summed(piece.size()),
                         again(terms.size());
    {
      Placed pieceAt(context, piece), termsAt(context, terms),
          gatheredAt(context, gathered), summedAt(context, summed),
          againAt(context, again);
      serrate_overlap_next(context);
      COLLECTIVE(reduce_scatter)(context, axes.data(), SERRATE_I32, SERRATE_SUM,
                                 2, shape.data(), 0, termsAt, summedAt);
      serrate_overlap_next(context);
      COLLECTIVE(all_gather)(context, axes.data(), 4, 2, shape.data(), 0,
                             pieceAt, gatheredAt);
      serrate_await(context, 1);
      COLLECTIVE(all_gather)(context, axes.data(), 4, 2, shape.data(), 0,
                             summedAt, againAt);
    }
    EXPECT_EQ(gathered, fill(whole));
    EXPECT_EQ(again, fill(whole, y.size));
    return context->status;
  });
}

} // namespace
