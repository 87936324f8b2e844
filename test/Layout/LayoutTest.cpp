//===- LayoutTest.cpp - Meshes, cuts, exchanges, placements and traffic ---===//

#include "Layout/Exchange.h"
#include "Layout/Placements.h"
#include "Layout/Traffic.h"

#include <algorithm>
#include <gtest/gtest.h>
#include <limits>

using namespace serrate::layout;

namespace {

using Numbers = std::vector<int64_t>;
using Ranges = std::vector<Range>;

constexpr int64_t largest = std::numeric_limits<int64_t>::max();

Axes mesh(const Numbers &sizes) { return meshAxes(sizes); }

Ranges rangesOf(const Cut &cut, int64_t size) {
  Ranges ranges;
  for (int64_t piece = 0; piece < groupSize(cut.axes); ++piece)
    ranges.push_back(cut.rangeOf(size, groupMember(cut.axes, 0, piece)));
  return ranges;
}

TEST(Mesh, DevicesAreRowMajor) {
  Axes axes = mesh({2, 3});
  EXPECT_EQ(axes[0].coordinate(4), 1);
  EXPECT_EQ(axes[1].coordinate(5), 2);
  EXPECT_EQ(deviceGroups({axes.data(), 1}, 6),
            (std::vector<Numbers>{{0, 3}, {1, 4}, {2, 5}}));
  EXPECT_EQ(deviceGroups(Axes{axes[1], axes[0]}, 6),
            (std::vector<Numbers>{{0, 3, 1, 4, 2, 5}}));
  EXPECT_EQ(deviceGroups({}, 2), (std::vector<Numbers>{{0}, {1}}));
}

TEST(Mesh, GroupMemberInvertsIndexInGroup) {
  Axes all = mesh({2, 3, 2});
  Axes axes{all[2], all[0]};
  for (int64_t device = 0; device < 12; ++device) {
    for (int64_t index = 0; index < 4; ++index) {
      int64_t member = groupMember(axes, device, index);
      EXPECT_EQ(indexInGroup(axes, member), index);
      EXPECT_EQ(all[1].coordinate(member), all[1].coordinate(device));
    }
  }
}

TEST(Cut, AxesSplitOneAfterAnother) {
  EXPECT_EQ(rangesOf({mesh({2, 2})}, 10),
            (Ranges{{0, 3}, {3, 5}, {5, 8}, {8, 10}}));
  EXPECT_EQ(rangesOf({mesh({4})}, 10),
            (Ranges{{0, 3}, {3, 6}, {6, 9}, {9, 10}}));
  EXPECT_EQ(rangesOf({mesh({2})}, largest)[1],
            (Range{largest / 2 + 1, largest}));
}

TEST(Cut, ChunksTileTheDimension) {
  for (const Numbers &sizes : {Numbers{5}, {3, 2}, {2, 1, 4}}) {
    for (int64_t size = 0; size < 40; ++size) {
      Ranges ranges = rangesOf({mesh(sizes)}, size);
      int64_t end = 0;
      bool areEqual = true;
      for (Range range : ranges) {
        EXPECT_EQ(range.begin, end);
        EXPECT_GE(range.size(), 0);
        end = range.end;
        areEqual = areEqual && range.size() == ranges[0].size();
      }
      EXPECT_EQ(end, size);
      EXPECT_EQ(isEven(size, mesh(sizes)), areEqual);
    }
  }
}

TEST(Cut, AnEmptyShardLiesAtTheGlobalSize) {
  Numbers sizes, offsets;
  for (int64_t device = 0; device < 4; ++device) {
    LocalShape local = localShapeAndOffset(
        Numbers{2}, std::vector<Cut>{{mesh({2, 2})}}, device);
    sizes.push_back(local.shape[0]);
    offsets.push_back(local.offset[0]);
  }
  EXPECT_EQ(sizes, (Numbers{1, 0, 1, 0}));
  EXPECT_EQ(offsets, (Numbers{0, 2, 1, 2}));
}

TEST(Cut, FencepostsAreSharedButOwnedOnce) {
  Cut cut{.axes = mesh({3}), .fenceposts = true};
  EXPECT_EQ(rangesOf(cut, 5), (Ranges{{0, 3}, {2, 5}, {4, 5}}));
  EXPECT_EQ(cut.ownedRangeOf(5, 1), (Range{2, 4}));
  EXPECT_EQ(cut.ownedRangeOf(5, 2), (Range{4, 5}));
}

TEST(Cut, AnyCountsGiveOrderedRanges) {
  Cut cut{mesh({3})};
  cut.setCounts(Numbers{3, 0, 1});
  EXPECT_EQ(rangesOf(cut, 9), (Ranges{{0, 3}, {3, 3}, {3, 9}}));
  cut.setCounts(Numbers{-4, largest, largest});
  EXPECT_EQ(rangesOf(cut, 9), (Ranges{{0, 0}, {0, 9}, {9, 9}}));
}

TEST(Cut, WindowsFollowAnotherDimension) {
  auto through = [](WindowBounds window, int64_t size) {
    return rangesOf({.axes = mesh({2}), .window = window}, size);
  };
  EXPECT_EQ(through({.rows = 6, .scale = 2, .halo = 1}, 13),
            (Ranges{{0, 7}, {6, 13}}));
  EXPECT_EQ(through({.rows = 5, .scale = -1, .offset = 4}, 5),
            (Ranges{{2, 5}, {0, 2}}));
  EXPECT_EQ(through({.rows = 10, .offset = -1, .divisor = 3}, 3),
            (Ranges{{0, 2}, {2, 3}}));
  EXPECT_EQ(through({.rows = 1, .halo = 2}, 3)[1].size(), 0);
  EXPECT_EQ(through({.rows = 4, .scale = largest, .offset = largest}, 3),
            (Ranges{{3, 3}, {3, 3}}));
}

TEST(Exchange, OnlyHalosMove) {
  Exchange exchange{
      {8},
      {{mesh({2})}},
      {{.axes = mesh({2}), .window = WindowBounds{.rows = 6, .halo = 2}}}};
  EXPECT_EQ(exchange.elementsSent(2), (Numbers{1, 1}));
  ASSERT_EQ(exchange.receives(0).size(), 2U);
  EXPECT_EQ(exchange.receives(0)[1].peer, 1);
  EXPECT_EQ(exchange.receives(0)[1].box, (Box{{4, 5}}));
}

TEST(Exchange, SpreadSharesOutTheSending) {
  Axes axes = mesh({3, 3});
  Exchange exchange{{12}, {{{axes[0]}}}, {{{axes[1]}}}};
  EXPECT_EQ(std::ranges::max(exchange.elementsSent(9)), 8);
  exchange.spread = {axes[1]};
  EXPECT_EQ(std::ranges::max(exchange.elementsSent(9)), 4);
}

TEST(Placements, EveryOrderOfAxesRoundTrips) {
  Numbers sizes{2, 3, 5}, axes{0, 1, 2};
  do {
    for (int64_t split = 0; split <= 3; ++split) {
      AxisOrder order{{axes.begin(), axes.begin() + split},
                      {axes.begin() + split, axes.end()}};
      std::string error;
      EXPECT_EQ(resolvePlacements(toPlacements(order, sizes), sizes, 2, error),
                order);
    }
  } while (std::ranges::next_permutation(axes).found);
}

TEST(Placements, FaultsAreNamed) {
  auto getError = [](const std::vector<Placement> &placements) {
    std::string error;
    EXPECT_FALSE(resolvePlacements(placements, Numbers{2, 3}, 2, error));
    return error;
  };
  EXPECT_TRUE(getError({{0}}).starts_with("expected one placement per"));
  EXPECT_TRUE(getError({{-3}, {}}).ends_with("out of range for rank 2"));
  EXPECT_TRUE(
      getError({{0, 2}, {0}}).starts_with("placement 0 has split factor 2"));
}

TEST(Traffic, FractionsAddUpExactly) {
  EXPECT_EQ(Traffic::allReduce(4096, 4).bytes(), 6144);
  EXPECT_EQ(Traffic::allGather(4096, 1).bytes(), 0);
  Traffic total = Traffic::pointToPoint(1);
  for (int i = 0; i < 21; ++i) {
    total += Traffic::reduceScatter(1, 3);
    total += Traffic::allToAll(1, 7);
  }
  EXPECT_EQ(total.bytes(), 1 + 14 + 18);
  EXPECT_TRUE(Traffic::allGather(1, 3) < Traffic::allGather(1, 4));
}

} // namespace
