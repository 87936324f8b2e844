//===- Layouts.cpp - Interned shardings and rules -------------------------===//

#include "Propagation/Layouts.h"

using namespace mlir;

namespace serrate {

static void mix(size_t &hash, size_t value) {
  constexpr size_t oddMultiplier = 0x9e3779b97f4a7c15;
  hash = llvm::rotl(hash ^ value, 23) * oddMultiplier;
}

size_t Layouts::Hash::operator()(const Sharding &sharding) const {
  size_t hash = sharding.partial.size();
  for (const Split &split : sharding.dims) {
    mix(hash, reinterpret_cast<size_t>(split.rows.getAsOpaquePointer()) +
                  (split.undecided ? 2 : 1));
    for (Axis axis : split.axes)
      mix(hash, axis.stride);
  }
  return hash;
}

size_t Layouts::Hash::operator()(const Rule &rule) const {
  auto hash = static_cast<size_t>(rule.work);
  for (const Factor &factor : rule.factors)
    mix(hash, factor.size + static_cast<size_t>(factor.kind));
  auto mixTensors = [&](ArrayRef<TensorRule> tensors) {
    for (const TensorRule &tensor : tensors)
      for (const DimRule &dim : tensor.dims)
        mix(hash, dim.factors.empty() ? 0 : dim.factors[0] + 1);
  };
  mixTensors(rule.operands);
  mixTensors(rule.results);
  return hash;
}

bool Layouts::SameRule::operator()(const Rule &a, const Rule &b) const {
  return a.work == b.work && a.factors == b.factors &&
         a.operands == b.operands && a.results == b.results &&
         a.strategies == b.strategies;
}

const Rule *Layouts::intern(Rule &rule) {
  rule.sizes.clear();
  return &*rules.insert(rule).first;
}

Layout Layouts::whole(size_t rank) {
  while (wholeByRank.size() <= rank)
    wholeByRank.push_back(get(Sharding::replicated(wholeByRank.size())));
  return wholeByRank[rank];
}

Layout Layouts::undecided(size_t rank) {
  Sharding sharding = Sharding::replicated(rank);
  for (Split &split : sharding.dims)
    split.undecided = true;
  return get(sharding);
}

Layout Layouts::project(const Rule &rule, const TensorRule &tensor,
                        Layout layout) {
  return remember({Query::Project, &tensor, layout},
                  [&] { return serrate::project(rule, tensor, *layout); });
}

Layout Layouts::apply(const Rule &rule, const TensorRule &tensor,
                      Layout assignment, bool isResult) {
  return remember({Query::Apply, &tensor, assignment}, [&] {
    return serrate::apply(rule, tensor, *assignment, isResult, nullptr);
  });
}

Layout Layouts::legalize(const Rule &rule, Layout assignment) {
  return remember({Query::Legalize, &rule, assignment}, [&] {
    Sharding legal = *assignment;
    serrate::legalize(rule, legal);
    return legal;
  });
}

bool Layouts::crossesShards(const Rule &rule, Layout assignment) {
  return remember({Query::Crosses, &rule, assignment}, [&] {
           for (auto [factor, split] : llvm::enumerate(assignment->dims))
             if (serrate::crossesShards(rule, factor, split))
               return std::optional(*assignment);
           return std::optional<Sharding>();
         }) != nullptr;
}

Layout Layouts::merge(Layout a, Layout b) {
  if (a == b)
    return a;
  return remember({Query::Merge, a, b}, [&] { return serrate::merge(*a, *b); });
}

Layout Layouts::resolved(Layout layout) {
  if (layout->partial.empty() && !layout->local)
    return layout;
  return get({layout->dims});
}

Layout Layouts::fill(Layout open, Layout source, bool keepOpen) {
  return remember(
      {keepOpen ? Query::FillOpen : Query::Fill, open, source}, [&] {
        Sharding filled = *open;
        for (auto [split, offer] : llvm::zip_equal(filled.dims, source->dims)) {
          if (!split.undecided)
            continue;
          ArrayRef<Axis> free = ArrayRef(offer.axes).take_while([&](Axis axis) {
            return !filled.uses(axis);
          });
          if (free.size() == offer.axes.size())
            split = offer;
          else if (offer.isChunked() && !free.empty())
            split = {SmallVector<Axis, 2>(free)};
          split.undecided &= keepOpen;
        }
        return filled;
      });
}

Layout Layouts::extend(Layout layout, Layout source, Layout annotation) {
  Sharding open = *layout;
  for (auto [dim, split] : llvm::enumerate(open.dims))
    split.undecided =
        split.isWhole() && (!annotation || annotation->dims[dim].undecided);
  return fill(get(open), source);
}

Layout Layouts::meet(Layout a, Layout b) {
  if (a == b)
    return a;
  return remember({Query::Meet, a, b}, [&] {
    Sharding common{a->dims};
    for (auto [split, other] : llvm::zip_equal(common.dims, b->dims)) {
      if (!split.isChunked() && split != other)
        split = {};
      while (!isPrefix(split, other))
        split.axes.pop_back();
    }
    return common;
  });
}

double Layouts::getCost(SizedType type, Layout from, Layout to) {
  if (from == to)
    return 0;
  auto [entry, isNew] = costs.try_emplace({type, from, to}, 0);
  if (isNew)
    entry->second = model.reshard(type, *from, *to).weightedBytes;
  return entry->second;
}

} // namespace serrate
