//===- Indexing.cpp - Random gathers, scatters, scans and element accesses ===//

#include "Fuzz/Programs/Builder.h"

#include <algorithm>

namespace serrate::fuzz {

namespace {
/// Some of a table's dimensions are indexed by tensors; loops run along the
/// rest, and along those tensors.
struct Lookup {
  Lookup(Builder &b, const Tensor &table, bool mayMiss) {
    Numbers indexed = b.subset(table.rank());
    b.require(!indexed.empty());
    Numbers order =
        b.shuffled(table.rank() - std::ssize(indexed) + b.between(0, 2));
    if (b.chance(60))
      std::ranges::sort(order);
    loops = b.shape(std::ssize(order));
    for (int64_t dim : iota(table.rank())) {
      dims.push_back(-1);
      if (std::ranges::count(indexed, dim))
        continue;
      dims.back() = order.back();
      loops[order.back()] = table.shape[dim];
      // The indices of a batched lookup run along the table too.
      if (b.chance(25))
        indexLoops.push_back(order.back());
      order.pop_back();
    }
    indexLoops.insert(indexLoops.end(), order.begin(), order.end());
    std::ranges::sort(indexLoops);
    string element = b.chance(50) ? "i32" : "i64";
    for (int64_t dim : indexed) {
      int64_t size = table.shape[dim].size;
      b.require(mayMiss || size > 0);
      indices.push_back(b.indices(select(loops, indexLoops), element,
                                  mayMiss ? -1 : 0, mayMiss ? size : size - 1));
      names.push_back(indices.back().name);
      types.push_back(indices.back().type());
    }
  }

  /// From `%i<loop>` and `%p<index tensor>`.
  Strings getPosition() const {
    Strings position;
    int64_t next = 0;
    for (int64_t loop : dims)
      position.push_back(loop < 0 ? format("%p$0", {next++})
                                  : format("%i$0", {loop}));
    return position;
  }

  Shape loops;
  Numbers dims, indexLoops;
  std::vector<Tensor> indices;
  Strings names, types;
};
} // namespace

static Strings inductionNames(const Numbers &loops) {
  Strings names;
  for (int64_t loop : loops)
    names.push_back(format("%i$0", {loop}));
  return names;
}

static string readLoops(int64_t count) {
  string text;
  for (int64_t loop : iota(count))
    text += format("%i$0 = linalg.index $0 : index\n", {loop});
  return text;
}

/// Ends a body. With a guard, positions out of range give a constant.
static string readEntry(Builder &b, const Tensor &table,
                        const Strings &position, bool isGuarded) {
  string read =
      format("tensor.extract $0[$1] : $2", {table, position, table.type()});
  if (!isGuarded)
    return format("%r = $0\nlinalg.yield %r : $1", {read, table.element});
  string text, guard = b.constant(1, "i1");
  for (int64_t dim : iota(table.rank())) {
    if (!position[dim].starts_with("%p"))
      continue;
    text += format("%c$0 = arith.cmpi ult, $1, $2 : index\n%g$0 = arith.andi "
                   "%c$0, $3 : i1\n",
                   {dim, position[dim], b.sizeValue(table.shape[dim]), guard});
    guard = format("%g$0", {dim});
  }
  return text + format("%r = scf.if $0 -> $1 {\n%e = $2\nscf.yield %e : $1\n"
                       "} else {\nscf.yield $3 : $1\n}\nlinalg.yield %r : $1",
                       {guard, table.element, read,
                        b.constant(b.between(0, 1), table.element)});
}

static void gather(Builder &b) {
  Tensor table = b.pick(1, 3);
  Lookup lookup(b, table, true);
  b.publish(
      b.define(lookup.loops, table.element, table.bound,
               "serrate.gather $0[$1] dims [$2] index_dims [$3] : $4, $5 -> $T",
               {table, lookup.names, lookup.dims, lookup.indexLoops,
                table.type(), lookup.types}));
}

static void gatherByExtracts(Builder &b) {
  Tensor table = b.pick(1, 3);
  bool isGuarded = b.chance(35);
  Lookup lookup(b, table, isGuarded);
  int64_t count = std::ssize(lookup.loops);
  string body = readLoops(count);
  std::vector<Operand> inputs;
  bool areOperands = b.chance(60);
  for (int64_t i : iota(std::ssize(lookup.indices))) {
    const Tensor &indices = lookup.indices[i];
    if (areOperands)
      inputs.push_back({indices, loopNames(lookup.indexLoops)});
    body += format(areOperands ? "%p$0 = arith.index_cast %a$0 : $1 to index\n"
                               : "%e$0 = tensor.extract $2[$3] : $4\n"
                                 "%p$0 = arith.index_cast %e$0 : $1 to index\n",
                   {i, indices.element, indices,
                    inductionNames(lookup.indexLoops), indices.type()});
  }
  body += readEntry(b, table, lookup.getPosition(), isGuarded);
  b.publish(b.generic(
      inputs, {{b.empty(lookup.loops, table.element), loopNames(iota(count))}},
      string(count, 'p'), table.bound, body));
}

/// Reversals, shifts and strides, as front ends write them.
static void extractAffinely(Builder &b) {
  Tensor x = b.pick(1);
  Shape shape = x.shape;
  Strings position = inductionNames(iota(x.rank()));
  string body = readLoops(x.rank());
  bool isGuarded = b.chance(30);
  for (int64_t dim : b.subset(x.rank())) {
    int64_t size = x.shape[dim].size,
            step = b.oneOf<int64_t>({-1, -1, -2, 1, 2});
    int64_t start = b.chance(60) ? 0 : b.between(0, size - 1);
    shape[dim] = b.sized((size - start + std::abs(step) - 1) / std::abs(step));
    if (isGuarded) {
      start -= b.between(0, 2);
      shape[dim].size += b.between(0, 3);
    }
    body += format(
        "%m$0 = arith.muli %i$0, $1 : index\n"
        "%p$0 = arith.addi %m$0, $2 : index\n",
        {dim, b.constant(step), b.scalar(step < 0 ? size - 1 - start : start)});
    position[dim] = format("%p$0", {dim});
  }
  body += readEntry(b, x, position, isGuarded);
  b.publish(b.generic({},
                      {{b.empty(shape, x.element), loopNames(iota(x.rank()))}},
                      string(x.rank(), 'p'), x.bound, body));
}

static double getScatterBound(const Combiner &combiner, const Lookup &lookup,
                              const Tensor &table, const Tensor &updates) {
  Shape repeats = lookup.loops;
  for (int64_t loop : lookup.dims)
    if (loop >= 0)
      repeats[loop] = {1};
  return combiner.getBound(updates.bound, volume(repeats), table.bound);
}

static void scatter(Builder &b) {
  Tensor table = b.pick(1, 3);
  Lookup lookup(b, table, true);
  Tensor updates = b.get(lookup.loops, table.element);
  Combiner combiner = b.combiner(table.element);
  b.publish(b.define(
      table.shape, table.element,
      getScatterBound(combiner, lookup, table, updates),
      "serrate.scatter $0 $1 into $2[$3] dims [$4] index_dims [$5] : $6 into "
      "$T, $7",
      {combiner.name, updates, table, lookup.names, lookup.dims,
       lookup.indexLoops, updates.type(), lookup.types}));
}

static void scatterByLoops(Builder &b) {
  Tensor table = b.pick(1, 3);
  bool isGuarded = b.chance(60);
  Lookup lookup(b, table, isGuarded);
  int64_t count = std::ssize(lookup.loops);
  if (!b.require(count > 0))
    return;
  Tensor updates = b.get(lookup.loops, table.element);
  Combiner combiner = b.combiner(table.element);
  string zero = b.constant(0), one = b.constant(1), current = table.name;
  string open, close;
  for (int64_t loop : iota(count)) {
    open += format("$0scf.for %i$1 = $2 to $3 step $4 iter_args(%t$1 = $5) -> "
                   "($T) {\n",
                   {loop > 0 ? "%r = " : "", loop, zero,
                    b.sizeValue(lookup.loops[loop]), one, current});
    close += "scf.yield %r : $T\n}\n";
    current = format("%t$0", {loop});
  }
  string guard = b.constant(1, "i1");
  int64_t next = 0;
  for (int64_t dim : iota(table.rank())) {
    if (lookup.dims[dim] >= 0)
      continue;
    const Tensor &indices = lookup.indices[next];
    open += format("%e$0 = tensor.extract $1[$2] : $3\n"
                   "%p$0 = arith.index_cast %e$0 : $4 to index\n"
                   "%c$0 = arith.cmpi ult, %p$0, $5 : index\n"
                   "%g$0 = arith.andi %c$0, $6 : i1\n",
                   {next, indices, inductionNames(lookup.indexLoops),
                    indices.type(), indices.element,
                    b.sizeValue(table.shape[dim]), guard});
    guard = format("%g$0", {next++});
  }
  if (isGuarded) {
    open += format("%r = scf.if $0 -> ($T) {\n", {guard});
    close = format("scf.yield %r : $T\n} else {\nscf.yield $0 : $T\n}\n$1",
                   {current, close});
  }
  string step = b.chance(85) ? combiner.op + " %old, %new"
                             : arith("max", table.element) + " %new, %new";
  b.publish(b.define(
      table.shape, table.element,
      getScatterBound(combiner, lookup, table, updates) + updates.bound,
      "$0%old = tensor.extract $1[$2] : $T\n%new = tensor.extract $3[$4] : $5\n"
      "%s = $6 : $7\n%r = tensor.insert %s into $1[$2] : $T\n$8",
      {open, current, lookup.getPosition(), updates,
       inductionNames(iota(count)), updates.type(), step, table.element,
       close}));
}

static void scan(Builder &b) {
  Tensor x = b.pick(1);
  int64_t dim = b.between(0, x.rank() - 1);
  Combiner combiner = b.combiner(x.element);
  b.publish(b.define(x.shape, x.element,
                     combiner.getBound(x.bound, x.shape[dim].size, 1),
                     "serrate.scan $0 $1 along $2 $3 : $T",
                     {combiner.name, x, dim, b.chance(30) ? "reverse" : ""}));
}

/// A running sum as JAX writes it, and near misses.
static void scanByWindow(Builder &b) {
  Tensor x = b.pick(1, 3);
  int64_t dim = b.between(0, x.rank() - 1), size = x.shape[dim].size;
  if (!b.require(size > 0))
    return;
  Numbers low(x.rank()), high(x.rank());
  low[dim] = b.oneOf<int64_t>({0, size - 1, size - 1, size / 2});
  high[dim] = size - 1 - low[dim];
  Shape shape = x.shape;
  shape[dim].size += size - 1;
  Strings indices, map = loopNames(iota(x.rank()));
  for (const string &name : inductionNames(iota(x.rank())))
    indices.push_back(name + ": index");
  Tensor padded = b.define(
      shape, x.element, x.bound,
      "tensor.pad $0 low[$1] high[$2] {\n^bb0($3):\ntensor.yield $4 : $5\n} : "
      "$6 to $T",
      {x, low, high, indices, b.constant(b.chance(15), x.element), x.element,
       x.type()});
  map[dim] += format(" + d$0", {x.rank()});
  b.publish(b.generic(
      {{padded, map}, {b.empty({{size}}, x.element), loopNames({x.rank()})}},
      {{b.fill(x.shape, x.element, b.chance(15)), loopNames(iota(x.rank()))}},
      string(x.rank(), 'p') + "r", x.bound * static_cast<double>(size) + 1,
      format("%r = $0 %a2, %a0 : $1\nlinalg.yield %r : $1",
             {arith("add", x.element), x.element})));
}

static void moveElement(Builder &b) {
  auto getPosition = [&](const Tensor &tensor) {
    b.require(volume(tensor.shape) > 0);
    Strings position;
    for (Dim dim : tensor.shape)
      position.push_back(b.scalar(b.between(0, dim.size - 1)));
    return position;
  };
  Tensor x = b.pick();
  Tensor y =
      b.get(b.chance(50) ? x.shape : b.shape(b.between(0, 2)), x.element);
  string entry =
      b.value("tensor.extract $0[$1] : $2", {x, getPosition(x), x.type()});
  b.publish(b.define(y.shape, y.element, std::max(x.bound, y.bound),
                     "tensor.insert $0 into $1[$2] : $T",
                     {entry, y, getPosition(y)}));
}

static void readSize(Builder &b) {
  Tensor x = b.pick(1);
  string size = b.value("tensor.dim $0, $1 : $2",
                        {x, b.scalar(b.between(0, x.rank() - 1)), x.type()});
  b.publish(x);
  b.publish(b.define({{2}}, "i64", 1, "tensor.from_elements $0, $0 : $T",
                     {b.value("arith.index_cast $0 : index to i64", {size})}));
}

Steps getIndexingSteps() {
  return {gather,          gatherByExtracts, gatherByExtracts,
          extractAffinely, extractAffinely,  scatter,
          scatterByLoops,  scatterByLoops,   scan,
          scanByWindow,    moveElement,      readSize};
}

} // namespace serrate::fuzz
