//===- Reshard.cpp - The steps from one sharding to another ---------------===//

#include "Sharding/Reshard.h"

using namespace mlir;

namespace serrate {

bool isPrefix(const Split &coarse, const Split &fine) {
  if (coarse.isWhole())
    return true;
  if (!coarse.isChunked() || !fine.isChunked())
    return coarse == fine;
  return ArrayRef(fine.axes).take_front(coarse.axes.size()) ==
         ArrayRef(coarse.axes);
}

std::optional<CollectiveKind> ReshardStep::getCollective() const {
  switch (kind) {
  case ReduceScatter:
    return CollectiveKind::ReduceScatter;
  case AllReduce:
    return CollectiveKind::AllReduce;
  case AllGather:
    return CollectiveKind::AllGather;
  case AllToAll:
    return CollectiveKind::AllToAll;
  case Permute:
    return CollectiveKind::Permute;
  case Exchange:
    return CollectiveKind::Exchange;
  case ResolveLocal:
  case Slice:
  case Surround:
  case MakePartial:
  case MakeLocal:
    break;
  }
  return std::nullopt;
}

void dropUnitAxes(Sharding &sharding) {
  auto isUnit = [](Axis axis) { return axis.size == 1; };
  llvm::erase_if(sharding.partial, isUnit);
  for (Split &split : sharding.dims) {
    for (size_t at = split.owners.size(); at-- > 0;)
      if (isUnit(split.axes[at]))
        split.owners.erase(split.owners.begin() + at);
    llvm::erase_if(split.axes, isUnit);
    if (split.isWhole())
      split = {};
  }
  if (sharding.local && sharding.dims.back().isWhole())
    sharding.local = false;
  if (sharding.partial.empty())
    sharding.combiner = Combiner::Sum;
}

static bool isEven(int64_t size, const Split &split) {
  return split.isChunked() && ShapedType::isStatic(size) &&
         size % getGroupSize(split.axes) == 0;
}

/// Breaks axes into parts where `other` does, so that the two can be compared.
/// That keeps the layout only if the pieces are even.
static void matchParts(ArrayRef<int64_t> shape, Sharding &sharding,
                       const Sharding &other) {
  SmallVector<Axis, 2> parts(other.partial);
  for (const Split &split : other.dims)
    llvm::append_range(parts, split.axes);
  auto breakUp = [&](SmallVectorImpl<Axis> &axes) {
    for (size_t i = 0; i < axes.size(); ++i) {
      for (Axis part : parts) {
        for (int32_t edge : {part.stride, part.stride * part.size}) {
          Axis axis = axes[i];
          int32_t end = axis.stride * axis.size;
          if (part.meshAxis != axis.meshAxis || edge <= axis.stride ||
              edge >= end || edge % axis.stride != 0 || end % edge != 0)
            continue;
          axes[i] = {axis.meshAxis, edge, end / edge};
          axes.insert(axes.begin() + i + 1,
                      {axis.meshAxis, axis.stride, edge / axis.stride});
        }
      }
    }
  };
  breakUp(sharding.partial);
  for (auto [size, split] : llvm::zip_equal(shape, sharding.dims))
    if (isEven(size, split))
      breakUp(split.axes);
}

namespace {

class StepPlanner {
public:
  StepPlanner(ArrayRef<int64_t> shape, const Sharding &from, const Sharding &to)
      : shape(shape), current(from), target(to) {}

  SmallVector<ReshardStep, 2> plan() {
    if (current == target)
      return {};
    if (current.local)
      add(ReshardStep::ResolveLocal, [](Sharding &s) { s.local = false; });
    for (Axis axis : current.partial)
      if (current.combiner != target.combiner ||
          !llvm::is_contained(target.partial, axis))
        pending.push_back(axis);
    do
      slice();
    while (scatterTowardTarget());
    resolveRest();
    surround();
    move();
    if (current.partial != target.partial) {
      SmallVector<Axis, 2> added(target.partial);
      llvm::erase_if(added, [&](Axis axis) { return current.uses(axis); });
      add(ReshardStep::MakePartial, [&](Sharding &s) {
        s.partial = target.partial;
        s.combiner = target.combiner;
      }).axes = added;
    }
    if (target.local)
      add(ReshardStep::MakeLocal, [](Sharding &s) { s.local = true; });
    return std::move(steps);
  }

private:
  ReshardStep &add(ReshardStep::Kind kind,
                   function_ref<void(Sharding &)> change) {
    ReshardStep &step = steps.emplace_back(ReshardStep{kind, current});
    change(current);
    step.to = current;
    return step;
  }

  /// The target's next axes on a dimension, as long as they satisfy `takes`.
  ArrayRef<Axis> nextAxes(unsigned dim, function_ref<bool(Axis)> takes) const {
    const Split &have = current.dims[dim];
    if (!isPrefix(have, target.dims[dim]))
      return {};
    return ArrayRef(target.dims[dim].axes)
        .drop_front(have.axes.size())
        .take_while(takes);
  }

  void slice() {
    SmallVector<Split, 4> dims = current.dims;
    for (auto [dim, split] : llvm::enumerate(dims)) {
      const Split &wanted = target.dims[dim];
      ArrayRef<Axis> axes =
          nextAxes(dim, [&](Axis axis) { return !current.uses(axis); });
      if (wanted.isChunked())
        llvm::append_range(split.axes, axes);
      else if (axes.size() == wanted.axes.size())
        split = wanted;
    }
    if (dims != current.dims)
      add(ReshardStep::Slice, [&](Sharding &s) { s.dims = dims; });
  }

  void reduce(ReshardStep::Kind kind, ArrayRef<Axis> axesRef, unsigned dim) {
    SmallVector<Axis, 2> axes(axesRef);
    auto isReduced = [&](Axis axis) { return llvm::is_contained(axes, axis); };
    llvm::erase_if(pending, isReduced);
    ReshardStep &step = add(kind, [&](Sharding &s) {
      llvm::erase_if(s.partial, isReduced);
      if (kind == ReshardStep::ReduceScatter)
        s.dims[dim].axes.append(axes);
    });
    step.axes = axes;
    step.splitDim = dim;
  }

  bool isPending(Axis axis) const { return llvm::is_contained(pending, axis); }

  bool scatterTowardTarget() {
    for (unsigned dim = 0; dim < shape.size(); ++dim) {
      ArrayRef<Axis> axes =
          nextAxes(dim, [&](Axis axis) { return isPending(axis); });
      if (!axes.empty()) {
        reduce(ReshardStep::ReduceScatter, axes, dim);
        return true;
      }
    }
    return false;
  }

  /// An axis that the target splits on is scattered, though in the wrong place:
  /// that and the exchange send less than an all-reduce and the exchange.
  void resolveRest() {
    for (unsigned dim = 0; dim < shape.size(); ++dim) {
      auto axes = llvm::filter_to_vector(
          target.dims[dim].axes, [&](Axis axis) { return isPending(axis); });
      if (!axes.empty() && current.dims[dim].isChunked())
        reduce(ReshardStep::ReduceScatter, axes, dim);
    }
    if (!pending.empty())
      reduce(ReshardStep::AllReduce, pending, 0);
    slice();
  }

  /// The axes that `fine` has beyond `coarse`, if both are chunks.
  static ArrayRef<Axis> extraAxes(const Split &coarse, const Split &fine) {
    if (!fine.isChunked() || !isPrefix(coarse, fine))
      return {};
    return ArrayRef(fine.axes).drop_front(coarse.axes.size());
  }

  /// Axes that go from splitting to pending need no communication.
  void surround() {
    Sharding after = current;
    for (Split &split : after.dims) {
      while (split.isChunked() && !split.isWhole() &&
             target.combiner != Combiner::Avg &&
             llvm::is_contained(target.partial, split.axes.back()))
        after.partial.push_back(split.axes.pop_back_val());
    }
    if (after == current)
      return;
    llvm::sort(after.partial, inMeshOrder);
    after.combiner = target.combiner;
    add(ReshardStep::Surround, [&](Sharding &s) { s = after; });
    slice();
  }

  void move() {
    auto changed = llvm::filter_to_vector(
        llvm::seq<unsigned>(shape.size()),
        [&](unsigned dim) { return current.dims[dim] != target.dims[dim]; });
    auto dropped = [&](unsigned dim) {
      return SmallVector<Axis, 2>(
          extraAxes(target.dims[dim], current.dims[dim]));
    };
    if (llvm::all_of(changed,
                     [&](unsigned dim) { return !dropped(dim).empty(); })) {
      for (unsigned dim : changed) {
        SmallVector<Axis, 2> axes = dropped(dim);
        ReshardStep &step = add(ReshardStep::AllGather, [&](Sharding &s) {
          s.dims[dim] = target.dims[dim];
        });
        step.axes = axes;
        step.joinDim = dim;
      }
      return;
    }
    ReshardStep step{ReshardStep::Exchange, current, current};
    step.to.dims = target.dims;
    for (int flip = 0; flip < 2 && changed.size() == 2; ++flip) {
      unsigned join = changed[flip], split = changed[1 - flip];
      SmallVector<Axis, 2> axes = dropped(join);
      if (!axes.empty() &&
          ArrayRef(axes) == extraAxes(current.dims[split], target.dims[split]))
        step = {ReshardStep::AllToAll, step.from, step.to, axes, split, join};
    }
    if (isPermutation(changed))
      step.kind = ReshardStep::Permute;
    if (step.kind == ReshardStep::Exchange)
      for (unsigned dim : changed)
        for (Axis axis : target.dims[dim].axes)
          if (!current.uses(axis))
            step.axes.push_back(axis);
    current = step.to;
    steps.push_back(std::move(step));
  }

  bool isPermutation(ArrayRef<unsigned> changed) const {
    SmallVector<Axis> before, after;
    for (unsigned dim : changed) {
      const Split &from = current.dims[dim], &to = target.dims[dim];
      if (!isEven(shape[dim], from) || !isEven(shape[dim], to) ||
          getGroupSize(from.axes) != getGroupSize(to.axes))
        return false;
      before.append(from.axes);
      after.append(to.axes);
    }
    return std::ranges::is_permutation(before, after);
  }

  ArrayRef<int64_t> shape;
  Sharding current;
  const Sharding &target;
  SmallVector<Axis, 2> pending;
  SmallVector<ReshardStep, 2> steps;
};

} // namespace

SmallVector<ReshardStep, 2> planReshard(ArrayRef<int64_t> shape, Sharding from,
                                        Sharding to) {
  dropUnitAxes(from);
  dropUnitAxes(to);
  matchParts(shape, from, to);
  matchParts(shape, to, from);
  return StepPlanner(shape, from, to).plan();
}

} // namespace serrate
