//===- ReshardTest.cpp - Between any two layouts, on small meshes ---------===//
//
// Each step of a plan is carried out on boxes, as its collective is documented,
// whatever layout the step claims to reach.
//
//===----------------------------------------------------------------------===//

#include "Sharding/Reshard.h"
#include "IR/LayoutBridge.h"
#include "Layout/Exchange.h"

#include <gtest/gtest.h>

using namespace serrate;
using layout::Box;
using layout::groupMember;
using layout::indexInGroup;
using layout::volume;

namespace {

using Shape = std::vector<int64_t>;

Box overlap(Box a, const Box &b) {
  for (auto [range, other] : llvm::zip_equal(a, b))
    range = intersect(range, other);
  return a;
}

bool contains(const Box &outer, const Box &inner) {
  return volume(overlap(outer, inner)) == volume(inner);
}

struct Device {
  Box box;
  /// A bit for each term of the pending sum that its values include.
  uint32_t terms = 0;
  int64_t received = 0;
};

class Simulation {
public:
  Simulation(const Shape &shape, int64_t deviceCount, const Sharding &from)
      : shape(shape), from(from) {
    for (int64_t device = 0; device < deviceCount; ++device)
      devices.push_back({boxOf(from, device),
                         1U << indexInGroup(toLayout(from.partial), device)});
  }

  void run(const Sharding &to) {
    for (const ReshardStep &step : planReshard(shape, from, to)) {
      std::vector<Device> next = devices;
      for (int64_t device = 0; device < std::ssize(devices); ++device)
        apply(step, device, next[device]);
      devices = next;
    }
    for (int64_t device = 0; device < std::ssize(devices); ++device) {
      const Device &own = devices[device];
      Box needed = boxOf(to, device);
      ASSERT_TRUE(contains(own.box, needed) && contains(needed, own.box));
      ASSERT_EQ(sumTerms(toLayout(to.partial), device),
                (1U << getGroupSize(from.partial)) - 1);
      int64_t lacking =
          volume(needed) - volume(overlap(needed, boxOf(from, device)));
      if (from.partial.empty() && to.partial.empty())
        ASSERT_EQ(own.received, lacking);
      ASSERT_LE(own.received, from.partial.empty() ? lacking : volume(needed));
    }
  }

private:
  Box boxOf(const Sharding &sharding, int64_t device) const {
    return layout::boxOf(shape, toLayout(sharding), device);
  }

  uint32_t sumTerms(layout::AxesRef axes, int64_t device) const {
    uint32_t terms = 0;
    for (int64_t index = 0; index < groupSize(axes); ++index) {
      const Device &member = devices[groupMember(axes, device, index)];
      EXPECT_EQ(member.box, devices[device].box);
      EXPECT_EQ(terms & member.terms, 0U);
      terms |= member.terms;
    }
    return terms;
  }

  static void keepChunk(layout::Range &range, layout::AxesRef axes,
                        int64_t device) {
    layout::Range part = chunk(range.size(), axes, device);
    range = {range.begin + part.begin, range.begin + part.end};
  }

  void join(layout::AxesRef axes, unsigned dim, int64_t device, Device &next) {
    int64_t count = groupSize(axes);
    next.box[dim] = {
        devices[groupMember(axes, device, 0)].box[dim].begin,
        devices[groupMember(axes, device, count - 1)].box[dim].end};
    for (int64_t index = 0; index < count; ++index) {
      int64_t member = groupMember(axes, device, index);
      Box part = next.box;
      keepChunk(part[dim], axes, member);
      EXPECT_EQ(devices[member].box, part);
      EXPECT_EQ(devices[member].terms, next.terms);
    }
  }

  /// The shards of a group must tile the new box, each with zeros around it.
  /// One
  /// device then stands for the terms of all.
  void surround(const ReshardStep &step, int64_t device, Device &next) {
    layout::Axes axes =
        toLayout(llvm::filter_to_vector(step.to.partial, [&](Axis axis) {
          return !llvm::is_contained(step.from.partial, axis);
        }));
    next.box = boxOf(step.to, device);
    int64_t filled = 0;
    for (int64_t index = 0; index < groupSize(axes); ++index) {
      const Device &member = devices[groupMember(axes, device, index)];
      EXPECT_TRUE(contains(next.box, member.box));
      EXPECT_EQ(member.terms, devices[device].terms);
      filled += volume(member.box);
    }
    EXPECT_EQ(filled, volume(next.box));
    next.terms = indexInGroup(axes, device) == 0 ? next.terms : 0;
  }

  void permute(const ReshardStep &step, int64_t device, Device &next) {
    llvm::SmallVector<Axis> sources, targets;
    for (auto [before, after] : llvm::zip(step.from.dims, step.to.dims)) {
      if (before != after) {
        sources.append(before.axes);
        targets.append(after.axes);
      }
    }
    int64_t sender = groupMember(toLayout(sources), device,
                                 indexInGroup(toLayout(targets), device));
    next.box = devices[sender].box;
    next.terms = devices[sender].terms;
    next.received += sender == device ? 0 : volume(next.box);
  }

  void exchange(const ReshardStep &step, int64_t device, Device &next) {
    layout::Exchange plan{shape, toLayout(step.from), toLayout(step.to),
                          toLayout(step.axes)};
    next.box = plan.needed(device);
    std::vector<layout::Transfer> transfers = plan.receives(device);
    int64_t filled = 0;
    for (const layout::Transfer &transfer : transfers) {
      const Device &sender = devices[transfer.peer];
      EXPECT_TRUE(contains(overlap(sender.box, next.box), transfer.box));
      EXPECT_EQ(sender.terms, next.terms);
      EXPECT_TRUE(llvm::any_of(plan.sends(transfer.peer), [&](auto &sent) {
        return sent.peer == device && sent.box == transfer.box;
      }));
      // Pieces that overlap would count more than once.
      for (const layout::Transfer &other : transfers)
        filled += volume(overlap(transfer.box, other.box));
      next.received += transfer.peer == device ? 0 : volume(transfer.box);
    }
    EXPECT_EQ(filled, volume(next.box));
  }

  void apply(const ReshardStep &step, int64_t device, Device &next) {
    layout::Axes axes = toLayout(step.axes);
    const Box &held = devices[device].box;
    switch (step.kind) {
    case ReshardStep::Slice:
      next.box = boxOf(step.to, device);
      EXPECT_TRUE(contains(held, next.box));
      return;
    case ReshardStep::ReduceScatter:
      keepChunk(next.box[step.splitDim], axes, device);
      [[fallthrough]];
    case ReshardStep::AllReduce:
      next.terms = sumTerms(axes, device);
      return;
    case ReshardStep::AllGather:
    case ReshardStep::AllToAll:
      join(axes, step.joinDim, device, next);
      if (step.kind == ReshardStep::AllToAll)
        keepChunk(next.box[step.splitDim], axes, device);
      next.received += volume(next.box) - volume(overlap(next.box, held));
      return;
    case ReshardStep::Permute:
      return permute(step, device, next);
    case ReshardStep::Exchange:
      return exchange(step, device, next);
    case ReshardStep::Surround:
      return surround(step, device, next);
    case ReshardStep::MakePartial:
      next.terms = indexInGroup(axes, device) == 0 ? next.terms : 0;
      return;
    default:
      FAIL() << "no layout here is 'local'";
    }
  }

  const Shape &shape;
  const Sharding &from;
  std::vector<Device> devices;
};

/// Each axis is unused, pending, or at any place in any dimension's list.
std::vector<Sharding> listLayouts(int64_t rank, llvm::ArrayRef<Axis> axes) {
  if (axes.empty())
    return {Sharding::replicated(rank)};
  std::vector<Sharding> layouts;
  Axis axis = axes.back();
  for (const Sharding &rest : listLayouts(rank, axes.drop_back())) {
    layouts.push_back(rest);
    if (rest.uses(axis))
      continue;
    layouts.emplace_back(rest).partial.push_back(axis);
    for (int64_t dim = 0; dim < rank; ++dim) {
      for (size_t place = 0; place <= rest.dims[dim].axes.size(); ++place) {
        auto &list = layouts.emplace_back(rest).dims[dim].axes;
        list.insert(list.begin() + place, axis);
      }
    }
  }
  return layouts;
}

void checkAllPairs(int64_t deviceCount, llvm::ArrayRef<Axis> axes,
                   const std::vector<Shape> &shapes) {
  for (const Shape &shape : shapes) {
    std::vector<Sharding> layouts = listLayouts(std::ssize(shape), axes);
    for (auto [first, from] : llvm::enumerate(layouts)) {
      for (auto [second, to] : llvm::enumerate(layouts)) {
        Simulation(shape, deviceCount, from).run(to);
        ASSERT_FALSE(testing::Test::HasFailure())
            << testing::PrintToString(shape) << " from layout " << first
            << " to layout " << second;
      }
    }
  }
}

TEST(Reshard, TwoAxes) {
  checkAllPairs(6, {{0, 3, 2}, {1, 1, 3}},
                {{}, {0}, {1}, {7}, {6, 6}, {5, 7}, {0, 4}, {6, 2, 5}});
}

TEST(Reshard, ThreeAxes) {
  checkAllPairs(8, {{0, 4, 2}, {1, 2, 2}, {2, 1, 2}},
                {{8, 8}, {5, 11}, {1, 3}});
  checkAllPairs(12, {{0, 6, 2}, {1, 2, 3}, {2, 1, 2}}, {{12}, {13}, {12, 6}});
}

TEST(Reshard, AnAxisOfOneDevice) {
  checkAllPairs(4, {{0, 2, 2}, {1, 2, 1}, {2, 1, 2}}, {{4, 3}});
}

TEST(Reshard, PartsOfAnAxis) {
  checkAllPairs(8, {{0, 2, 4}, {0, 4, 2}, {0, 2, 2}, {1, 1, 2}},
                {{8}, {5}, {8, 6}});
  // Six splits as 2 x 3 and as 3 x 2, and those parts don't line up.
  checkAllPairs(6, {{0, 1, 6}, {0, 3, 2}, {0, 2, 3}, {0, 1, 3}, {0, 1, 2}},
                {{6}, {7}, {6, 6}, {4, 9}});
}

} // namespace
