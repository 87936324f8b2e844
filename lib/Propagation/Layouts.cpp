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

Layout Layouts::chunked(Layout layout) {
  Sharding plain{layout->dims};
  for (Split &split : plain.dims)
    split = {.axes = split.axes, .undecided = split.undecided};
  return get(plain);
}

Layout Layouts::opened(Layout layout) {
  Sharding open = *chunked(layout);
  for (Split &split : open.dims)
    split.undecided = true;
  return get(open);
}

/// An open split that ends in the major part of an axis may take more of that
/// axis: {x:(1)2, ?} becomes {x, ?} if {x} is offered.
static void widenLastAxis(const Sharding &open, Split &split,
                          const Split &offer) {
  if (split.isWhole() || offer.axes.size() < split.axes.size())
    return;
  Axis &last = split.axes.back();
  Axis wider = offer.axes[split.axes.size() - 1];
  Axis rest{wider.meshAxis, wider.stride, wider.size / last.size};
  if (last.meshAxis == wider.meshAxis && wider.size % last.size == 0 &&
      last.stride == rest.stride * rest.size && !open.uses(rest) &&
      !llvm::is_contained(open.replicatedAxes, last) && offer.isChunked() &&
      std::equal(split.axes.data(), &last, offer.axes.data()))
    last = wider;
}

Layout Layouts::fill(Layout open, Layout source, bool keepOpen) {
  return remember(
      {keepOpen ? Query::FillOpen : Query::Fill, open, source}, [&] {
        Sharding filled = *open;
        for (auto [split, offer] : llvm::zip_equal(filled.dims, source->dims)) {
          if (split.undecided)
            widenLastAxis(filled, split, offer);
          if (split.undecided && isPrefix(Split{split.axes}, offer)) {
            ArrayRef<Axis> added =
                ArrayRef(offer.axes).drop_front(split.axes.size());
            ArrayRef<Axis> free =
                added.take_while([&](Axis axis) { return !filled.uses(axis); });
            if (free.size() == added.size()) {
              split = offer;
            } else if (offer.isChunked() && !free.empty()) {
              llvm::append_range(split.axes, free);
              split.undecided = false;
            }
          }
          split.undecided &= keepOpen;
        }
        if (!keepOpen)
          filled.replicatedAxes.clear();
        return filled;
      });
}

Layout Layouts::extend(Layout layout, Layout source, Layout annotation) {
  Sharding open = *layout;
  for (auto [dim, split] : llvm::enumerate(open.dims))
    split.undecided = annotation
                          ? annotation->dims[dim].undecided && split.isChunked()
                          : split.isWhole();
  if (annotation)
    open.replicatedAxes = annotation->replicatedAxes;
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
