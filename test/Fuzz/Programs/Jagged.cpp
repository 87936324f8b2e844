//===- Jagged.cpp - Random offsets, and ops that take them ----------------===//

#include "Fuzz/Programs/Builder.h"

#include <algorithm>

namespace serrate::fuzz {

using Jagged = Builder::Jagged;

static Dim getRowCount(const Jagged &rows) {
  Dim count = rows.offsets.shape[0];
  --count.size;
  return count;
}

/// As an argument, or as the cumsum of one. The rows cover all of `total`
/// unless there are `margins`.
static Jagged makeOffsets(Builder &b, Dim count, const Numbers &lengths,
                          const string &element, Dim total, int64_t first) {
  Jagged rows{{}, {first}, total};
  for (int64_t length : lengths)
    rows.entries.push_back(rows.entries.back() + length);
  string name = "j" + b.newName().substr(2);
  bool isLengths = first == 0 && b.chance(50);
  // A named argument that no op takes as offsets is read as lengths.
  bool namesArgument = b.chance(50) && (isLengths || b.state.scope.depth == 0);
  string binder = namesArgument ? format("serrate.rows = \"$0\"", {name}) : "";
  Shape shape{{count.size + 1, count.isDynamic}};
  if (isLengths) {
    Tensor given =
        b.argument({count}, element, {lengths.begin(), lengths.end()},
                   binder + (namesArgument ? ", serrate.lengths" : ""));
    rows.offsets =
        b.define(shape, element, 1, "serrate.cumsum complete $0 : $1 -> $T",
                 {given, given.type()});
  } else {
    rows.offsets = b.argument(
        shape, element, {rows.entries.begin(), rows.entries.end()}, binder);
  }
  if (b.chance(12))
    rows.offsets = b.constrain(rows.offsets);
  bool namesValue = !namesArgument && b.state.scope.depth == 0 && b.chance(30);
  if (namesValue)
    rows.offsets = b.define(shape, element, 1, "serrate.rows \"$0\" $1 : $T",
                            {name, rows.offsets});
  if (namesArgument || namesValue)
    b.state.scope.cuts.push_back({name, total.size, namesArgument});
  b.state.scope.rows.push_back(rows);
  return rows;
}

/// A negative size is left to chance.
static Jagged getRows(Builder &b, int64_t count, int64_t total,
                      string element = "") {
  for (const Jagged &rows : b.state.scope.rows)
    if ((count < 0 || getRowCount(rows).size == count) &&
        (total < 0 || rows.total.size == total) &&
        (element.empty() || element == rows.offsets.element) && b.chance(70))
      return rows;
  if (element.empty())
    element = b.chance(50) ? "i32" : "i64";
  Dim rows = count < 0 ? b.dim() : b.sized(count);
  if (total < 0)
    total = b.between(0, std::min<int64_t>(rows.size * 3, 20));
  Numbers ends(rows.size + 1);
  for (int64_t &end : ends)
    end = b.between(0, total);
  std::ranges::sort(ends);
  if (b.chance(80)) {
    ends.back() = total;
    ends.front() = 0;
  }
  Numbers lengths;
  for (int64_t row : iota(rows.size))
    lengths.push_back(ends[row + 1] - ends[row]);
  return makeOffsets(b, rows, lengths, element, {total, b.chance(50)},
                     ends.front());
}

/// Values for existing rows, or rows for existing values.
static std::pair<Tensor, Jagged> getValues(Builder &b) {
  if (b.chance(b.state.scope.tensors.empty() ? 15 : 70)) {
    Tensor values = b.pick(1, 3);
    return {values, getRows(b, -1, values.shape[0].size)};
  }
  Jagged rows = getRows(b, -1, -1);
  Shape shape = b.shape(b.between(1, 2));
  shape[0] = rows.total;
  return {b.get(shape, b.element()), rows};
}

static Shape withFirst(Shape shape, Dim first) {
  shape[0] = first;
  return shape;
}

static int64_t getLevelCount(Builder &b) {
  return b.oneOf<int64_t>({1, 1, 1, 1, 2, 2, 3});
}

static std::pair<Strings, Strings> list(const std::vector<Jagged> &levels) {
  Strings names, types;
  for (const Jagged &level : levels) {
    names.push_back(level.offsets.name);
    types.push_back(level.offsets.type());
  }
  return {names, types};
}

static Tensor padded(Builder &b, const Tensor &values,
                     const std::vector<Jagged> &levels) {
  Shape widths;
  for (size_t level = 0; level < levels.size(); ++level)
    widths.push_back(b.sized(b.between(b.chance(90), 4)));
  Shape shape = withFirst(values.shape, getRowCount(levels[0]));
  shape.insert(shape.begin() + 1, widths.begin(), widths.end());
  auto [names, types] = list(levels);
  return b.define(
      shape, values.element, values.bound,
      "serrate.jagged_to_padded $0 offsets [$1] widths [$2] padding $3 : $4, "
      "$5 -> $T",
      {values, names, b.sizes(widths),
       b.scalar(b.oneOf<int64_t>({0, 0, -1}), values.element), values.type(),
       types});
}

/// The clause that gives a jagged result its size, and that size.
static std::pair<string, Dim> getTotal(Builder &b, const Jagged &rows) {
  if (b.chance(40))
    return {"", {rows.entries.back(), true}};
  return {"total " + b.size(rows.total), rows.total};
}

static Tensor unpadded(Builder &b, const Tensor &x,
                       const std::vector<Jagged> &levels) {
  auto [clause, total] = getTotal(b, levels.back());
  Shape shape(x.shape.begin() + std::ssize(levels), x.shape.end());
  auto [names, types] = list(levels);
  return b.define(withFirst(shape, total), x.element, x.bound,
                  "serrate.padded_to_jagged $0 offsets [$1] $2 : $3, $4 -> $T",
                  {x, names, clause, x.type(), types});
}

static void pad(Builder &b) {
  auto [values, rows] = getValues(b);
  std::vector<Jagged> levels{rows};
  for (int64_t more = getLevelCount(b) - 1; more > 0; --more)
    levels.insert(levels.begin(), getRows(b, -1, getRowCount(levels[0]).size,
                                          rows.offsets.element));
  Tensor result = padded(b, values, levels);
  b.publish(b.chance(15) ? unpadded(b, result, levels) : result);
}

static void unpad(Builder &b) {
  int64_t count = getLevelCount(b);
  Tensor x = b.pick(count + 1, 5);
  std::vector<Jagged> levels{getRows(b, x.shape[0].size, -1)};
  while (std::ssize(levels) < count)
    levels.push_back(
        getRows(b, levels.back().total.size, -1, levels[0].offsets.element));
  b.publish(unpadded(b, x, levels));
}

static void reducePadded(Builder &b) {
  auto [values, rows] = getValues(b);
  Tensor x = padded(b, values, {rows});
  Combiner combiner = b.combiner(x.element);
  Tensor out =
      b.fill(withFirst(values.shape, x.shape[0]), x.element, b.between(-1, 1));
  b.publish(b.define(
      out.shape, x.element, combiner.getBound(x.bound, x.shape[1].size, 1),
      "linalg.reduce { $0 } ins($1 : $2) outs($3 : $T) dimensions = [1]",
      {combiner.op, x, x.type(), out}));
}

static void reduceSegments(Builder &b) {
  auto [values, rows] = getValues(b);
  string kind = b.oneOf<string>({"sum", "sum", "max", "min", "mean"});
  b.require(values.element != "i1");
  Tensor result =
      b.define(withFirst(values.shape, getRowCount(rows)), values.element,
               values.bound * static_cast<double>(rows.total.size),
               "serrate.segment_reduce $0 $1 offsets [$2] $3 : $4, $5 -> $T",
               {kind, values, rows.offsets,
                b.chance(30) ? "width " + b.size(b.sized(b.between(0, 3))) : "",
                values.type(), rows.offsets.type()});
  if (kind == "sum" || !isFloat(values.element))
    return b.publish(result);
  b.state.program.isExact &= kind != "mean";
  b.publishLast(result);
}

static void positions(Builder &b) {
  Jagged rows = getRows(b, -1, -1);
  auto [clause, total] = getTotal(b, rows);
  b.publish(b.define({total}, rows.offsets.element, 1,
                     "serrate.positions offsets [$0] $1 : $2 -> $T",
                     {rows.offsets, clause, rows.offsets.type()}));
}

static void selectRows(Builder &b) {
  auto [values, rows] = getValues(b);
  string element = rows.offsets.element, clauses, types;
  int64_t count = getRowCount(rows).size;
  bool picksRows = count > 0 && b.chance(50);
  Jagged into = getRows(b, picksRows ? -1 : count, -1, element);
  auto addList = [&](const char *name, int64_t low, int64_t high) {
    Tensor entries = b.indices({getRowCount(into)}, element, low, high);
    clauses += format(" $0 $1", {name, entries});
    types += format(" $0 $1", {name, entries.type()});
  };
  if (picksRows)
    addList("rows", 0, count - 1);
  if (b.chance(40))
    addList("starts", -1, 2);
  if (b.chance(30))
    clauses += " width " + b.size(b.sized(b.between(0, 3)));
  auto [clause, total] = getTotal(b, into);
  b.publish(b.define(
      withFirst(values.shape, total), values.element, values.bound,
      "serrate.jagged_select $0 offsets [$1] into [$2]$3 $4 : $5, $6, $7$8 -> "
      "$T",
      {values, rows.offsets, into.offsets, clauses, clause, values.type(),
       rows.offsets.type(), into.offsets.type(), types}));
}

static void concatRows(Builder &b) {
  auto [first, left] = getValues(b);
  Dim count = getRowCount(left);
  Jagged right = getRows(b, count.size, -1, left.offsets.element);
  Tensor second = b.get(withFirst(first.shape, right.total), first.element);
  Numbers lengths;
  int64_t sum = 0;
  for (int64_t row : iota(count.size)) {
    lengths.push_back(left.entries[row + 1] - left.entries[row] +
                      right.entries[row + 1] - right.entries[row]);
    sum += lengths.back();
  }
  Jagged into =
      makeOffsets(b, count, lengths, left.offsets.element, b.sized(sum), 0);
  auto [clause, total] = getTotal(b, into);
  b.publish(b.define(
      withFirst(first.shape, total), first.element,
      std::max(first.bound, second.bound),
      "serrate.jagged_concat $0 offsets [$1] with $2 offsets [$3] into [$4] $5 "
      ": $6 -> $T",
      {first, left.offsets, second, right.offsets, into.offsets, clause,
       Strings{first.type(), left.offsets.type(), second.type(),
               right.offsets.type(), into.offsets.type()}}));
}

static void cumsum(Builder &b) {
  Tensor x = b.pick(1, 2);
  b.require(x.element == "i32" || x.element == "i64");
  string kind = b.oneOf<string>({"complete", "inclusive", "exclusive"});
  Shape shape = x.shape;
  shape.back().size += kind == "complete" ? 1 : 0;
  b.publish(b.define(shape, x.element, 1, "serrate.cumsum $0 $1 : $2 -> $T",
                     {kind, x, x.type()}));
}

static void repeatRows(Builder &b) {
  Tensor x = b.pick(1, 3);
  Jagged rows = getRows(b, x.shape[0].size, -1);
  b.publish(
      b.define(withFirst(x.shape, rows.total), x.element, x.bound,
               "serrate.repeat_rows $0 offsets [$1] total $2 : $3, $4 -> $T",
               {x, rows.offsets, b.sizeValue(rows.total), x.type(),
                rows.offsets.type()}));
}

/// Bags of a table's rows, or their gradient, or both.
static void poolBags(Builder &b) {
  Jagged rows = getRows(b, -1, -1);
  string element = b.oneOf<string>({"f32", "f32", "f64", "f16", "bf16", "i32"});
  Shape shape{b.sized(b.between(0, 200)), b.dim()};
  std::vector<double> entries(volume(shape));
  for (double &entry : entries)
    entry = static_cast<double>(b.between(-1, 1));
  Tensor table = b.chance(70) && b.state.scope.manualAxes.empty()
                     ? b.argumentByRows(shape, element, entries)
                     : b.argument(shape, element, entries);
  Tensor ids =
      b.indices({rows.total}, b.chance(50) ? "i32" : "i64", -1, shape[0].size);
  string operands = format("$0[$1] offsets [$2]", {table, ids, rows.offsets});
  string types =
      format("$0, $1, $2", {table.type(), ids.type(), rows.offsets.type()});
  auto terms = static_cast<double>(rows.total.size + 1);
  if (b.chance(50)) {
    Tensor weights = b.indices({rows.total}, element, -1, 1);
    operands += " weights " + weights.name;
    types += ", " + weights.type();
    terms *= weights.bound;
  }
  Shape bags = withFirst(shape, getRowCount(rows));
  bool pools = b.chance(70);
  if (pools)
    b.publish(b.define(bags, element, terms * table.bound,
                       "serrate.pool $0 : $1 -> $T", {operands, types}));
  if (pools && b.chance(50))
    return;
  Tensor gradient = b.get(bags, element);
  b.publish(b.define(shape, element, terms * gradient.bound + table.bound,
                     "serrate.unpool $0 into $1 : $2 into $3",
                     {gradient, operands, gradient.type(), types}));
}

static void useOffsetsAsData(Builder &b) {
  if (b.require(!b.state.scope.rows.empty()))
    b.publish(b.oneOf(b.state.scope.rows).offsets);
}

Steps getJaggedSteps() {
  return {pad,        pad,          unpad,
          unpad,      reducePadded, reduceSegments,
          positions,  selectRows,   concatRows,
          cumsum,     cumsum,       useOffsetsAsData,
          repeatRows, poolBags,     poolBags};
}

} // namespace serrate::fuzz
