//===- Layouts.h - Interned shardings and rules -----------------*- C++ -*-===//
//
// A model has few distinct rules and shardings, however many layers it has.
// Interning both makes each step of propagation a lookup by pointers.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_PROPAGATION_LAYOUTS_H
#define SERRATE_LIB_PROPAGATION_LAYOUTS_H

#include "Cost/CostModel.h"
#include "Sharding/Projection.h"

#include <unordered_set>

namespace serrate {

/// An interned sharding or assignment: equal ones are the same pointer.
using Layout = const Sharding *;

class Layouts {
public:
  explicit Layouts(const CostModel &model) : model(model) {}

  Layout get(const Sharding &sharding) {
    return &*shardings.insert(sharding).first;
  }
  Layout whole(size_t rank);
  Layout undecided(size_t rank);

  /// Drops the rule's sizes, which propagation does not read.
  const Rule *intern(Rule &rule);

  Layout project(const Rule &rule, const TensorRule &tensor, Layout layout);
  /// For rules without jagged dimensions.
  Layout apply(const Rule &rule, const TensorRule &tensor, Layout assignment,
               bool isResult);
  Layout legalize(const Rule &rule, Layout assignment);
  /// The legal assignment that a tensor's layout suggests.
  Layout suggest(const Rule &rule, const TensorRule &tensor, Layout layout) {
    return legalize(rule, project(rule, tensor, layout));
  }
  /// Whether `crossesShards` holds of any factor.
  bool crossesShards(const Rule &rule, Layout assignment);
  /// Null if the two conflict.
  Layout merge(Layout a, Layout b);

  /// Without a pending reduction or prefix sum.
  Layout resolved(Layout layout);
  /// Nor any jagged cut or fenceposts, though their axes stay.
  Layout chunked(Layout layout);
  /// The same, with every dimension open.
  Layout opened(Layout layout);
  /// `open`, with what `source` adds to its undecided dimensions where the axes
  /// are free. If `keepOpen`, they stay undecided unless `source` decides them.
  Layout fill(Layout open, Layout source, bool keepOpen = false);
  /// With nothing added to its undecided dimensions.
  Layout closed(Layout open) { return fill(open, whole(open->dims.size())); }
  /// `layout`, with what `source` has in its whole dimensions where the axes
  /// are free. With an `annotation`, in the dimensions that it leaves open.
  Layout extend(Layout layout, Layout source, Layout annotation = nullptr);
  /// The finest layout from which both are slices.
  Layout meet(Layout a, Layout b);

  /// The bytes of a reshard, weighed by the target's costs if it has any.
  double getCost(SizedType type, Layout from, Layout to);

private:
  struct Hash {
    size_t operator()(const Sharding &sharding) const;
    size_t operator()(const Rule &rule) const;
  };
  struct SameRule {
    bool operator()(const Rule &a, const Rule &b) const;
  };
  enum class Query : uint8_t {
    Project,
    Apply,
    Legalize,
    Crosses,
    Merge,
    Fill,
    FillOpen,
    Meet
  };
  using Key = std::tuple<Query, const void *, Layout>;

  template <typename Compute>
  Layout remember(Key key, Compute compute) {
    if (auto found = answers.find(key); found != answers.end())
      return found->second;
    std::optional<Sharding> answer = compute();
    return answers[key] = answer ? get(*answer) : nullptr;
  }

  const CostModel &model;
  std::unordered_set<Sharding, Hash> shardings;
  std::unordered_set<Rule, Hash, SameRule> rules;
  llvm::SmallVector<Layout> wholeByRank;
  llvm::DenseMap<Key, Layout> answers;
  llvm::DenseMap<std::tuple<SizedType, Layout, Layout>, double> costs;
};

} // namespace serrate

#endif // SERRATE_LIB_PROPAGATION_LAYOUTS_H
