//===- ExpandJagged.cpp - Jagged ops in upstream's ops --------------------===//
//
// Each op first checks its offsets, so that the reads that follow are in
// bounds. An op with a jagged result then finds the row of each entry by
// bisection, and every entry of the result is one guarded read.
//
//===----------------------------------------------------------------------===//

#include "Export/Expand.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace serrate {
namespace {

class JaggedExpander : Expander {
public:
  explicit JaggedExpander(const Expander &emit) : Expander(emit) {}

  Value expand(CheckOffsetsOp op) {
    checkOffsets(op.getOffsets(), op.getLimit(),
                 convert(op.getBase(), builder.getIndexType()));
    return {};
  }

  Value expand(CumsumOp op) {
    Value input = op.getInput();
    Type element = getElementTypeOrSelf(input);
    SmallVector<Size> rows = sizesOf(input);
    Size columns = rows.pop_back_val();
    CumsumKind kind = op.getKind();
    Value zeros = fill(getResultSizes(op), zero(element));
    return loopNest(rows, zeros, [&](const Values &row, Value result) {
      Value base = zero(element);
      if (Value bases = op.getBases())
        base = convert(read(bases, pickBase(bases, row)), element);
      auto step = [&](Value column, Values carried) -> Values {
        Value term = read(input, append(row, column));
        requireNoOverflow(apply<arith::AddIOp>(base, carried[1]), term);
        Value sum = apply<arith::AddIOp>(carried[1], term);
        if (kind == CumsumKind::Complete)
          column = value(add(column, index(1)));
        return {create<tensor::InsertOp>(
                    kind == CumsumKind::Exclusive ? carried[1] : sum,
                    carried[0], append(row, column)),
                sum};
      };
      return loop(index(0), columns, {result, zero(element)}, step)[0];
    });
  }

  Value expand(JaggedToPaddedOp op) {
    Values offsets = op.getOffsets();
    checkLevels(offsets, lengthOf(op.getValues()));
    Value padding = op.getPadding();
    return generate(getResultSizes(op), padding.getType(), [&](Values at) {
      auto descend = [&](auto &self, size_t level, Value row) -> Value {
        if (level == offsets.size())
          return read(op.getValues(), replaceFront(at, level + 1, row));
        auto [begin, length] = getRow(offsets[level], row);
        auto inner = [&] {
          return self(self, level + 1, value(add(begin, at[level + 1])));
        };
        return ifElse(less(at[level + 1], length), inner, padding);
      };
      return descend(descend, 0, at[0]);
    });
  }

  Value expand(PaddedToJaggedOp op) {
    Values offsets = op.getOffsets(), rowsOfEntries;
    checkLevels(offsets, op.getMixedTotal());
    SmallVector<Size> sizes = getResultSizes(op);
    SmallVector<Size> widths = sizesOf(op.getPadded());
    requireSameRows(widths[0], countRows(offsets[0]));
    for (size_t level = 1; level < offsets.size(); ++level)
      rowsOfEntries.push_back(
          findRows(offsets[level - 1], countRows(offsets[level])));
    rowsOfEntries.push_back(findRows(offsets.back(), sizes[0]));
    Value none = zero(getElementTypeOrSelf(op.getPadded()));
    return generate(sizes, none.getType(), [&](const Values &at) {
      auto ascend = [&](auto &self, size_t level, Values source) -> Value {
        if (level == 0)
          return read(op.getPadded(), source);
        return inRow(rowsOfEntries[level - 1], offsets[level - 1], source[0],
                     none, [&](Value row, Value place) {
                       source[0] = place;
                       source.insert(source.begin(), row);
                       return ifElse(
                           less(place, widths[level]),
                           [&] { return self(self, level - 1, source); }, none);
                     });
      };
      return ascend(ascend, offsets.size(), at);
    });
  }

  Value expand(SegmentReduceOp op) {
    checkOffsets(op.getOffsets(), lengthOf(op.getValues()));
    Type element = getElementTypeOrSelf(op.getValues());
    SegmentKind kind = op.getKind();
    Combiner combiner = kind == SegmentKind::Max   ? Combiner::Max
                        : kind == SegmentKind::Min ? Combiner::Min
                                                   : Combiner::Sum;
    return generate(getResultSizes(op), element, [&](const Values &at) {
      auto [begin, length] = getRow(op.getOffsets(), at[0]);
      length = limitTo(length, op.getMixedWidth());
      auto reduce = [&](Type type, function_ref<Value(Value)> toTerm) {
        auto step = [&](Value entry, Values total) -> Values {
          Value term = read(op.getValues(), replaceFront(at, 1, entry));
          return {combine(combiner, total[0], toTerm(resize(term, type)))};
        };
        return loop(begin, add(begin, length), identity(combiner, type),
                    step)[0];
      };
      Value count = convert(apply<arith::MaxSIOp>(length, index(1)),
                            builder.getI64Type());
      if (kind == SegmentKind::Mean && element.isIntOrIndex())
        return resize(averageIntegers(count, reduce), element);
      Value total = reduce(getTotalType(combiner, element), std::identity());
      if (kind == SegmentKind::Mean)
        total = apply<arith::DivFOp>(total, resize(count, total.getType()));
      return resize(total, element);
    });
  }

  Value expand(PositionsOp op) {
    checkOffsets(op.getOffsets(), op.getMixedTotal());
    return fillRows(op, op.getOffsets(),
                    [&](const Values &, Value, Value place, Value none) {
                      return convert(place, none.getType());
                    });
  }

  Value expand(JaggedSelectOp op) {
    Value offsets = op.getOffsets(), into = op.getInto(), rows = op.getRows();
    checkOffsets(offsets, lengthOf(op.getValues()));
    checkOffsets(into, op.getMixedTotal());
    requireSameRows(rows ? lengthOf(rows) : countRows(offsets),
                    countRows(into));
    if (op.getStarts())
      requireSameRows(lengthOf(op.getStarts()), countRows(into));
    if (rows)
      loop(index(0), lengthOf(rows), {}, [&](Value row, const Values &) {
        require(isWithin(readIndex(rows, {row}), countRows(offsets)),
                "a selected row does not exist");
        return Values();
      });
    return fillRows(
        op, into, [&](const Values &at, Value row, Value place, Value none) {
          auto [begin, length] =
              getRow(offsets, rows ? readIndex(rows, {row}) : row);
          Size source = place;
          if (op.getStarts())
            source = add(place, readIndex(op.getStarts(), {row}));
          Value exists = isWithin(source, length);
          if (Size width = op.getMixedWidth())
            exists = apply<arith::AndIOp>(exists, less(place, toIndex(width)));
          auto copy = [&] {
            return read(op.getValues(),
                        replaceFront(at, 1, value(add(begin, source))));
          };
          return ifElse(exists, copy, none);
        });
  }

  Value expand(JaggedConcatOp op) {
    Value first = op.getFirstOffsets(), second = op.getSecondOffsets();
    Value into = op.getInto();
    checkOffsets(first, lengthOf(op.getFirst()));
    checkOffsets(second, lengthOf(op.getSecond()));
    checkOffsets(into, op.getMixedTotal());
    requireSameRows(countRows(first), countRows(into));
    requireSameRows(countRows(second), countRows(into));
    loop(index(0), lengthOf(into), {}, [&](Value post, const Values &) {
      auto countBefore = [&](Value offsets) {
        return subtract(readIndex(offsets, {post}),
                        readIndex(offsets, index(0)));
      };
      Size inFirst = countBefore(first), inSecond = countBefore(second);
      require(equal(readIndex(into, {post}), add(inFirst, inSecond)),
              "the result's offsets are not those of the joined rows");
      return Values();
    });
    return fillRows(
        op, into, [&](const Values &at, Value row, Value place, Value none) {
          auto [begin, length] = getRow(first, row);
          auto from = [&](Value values, Size entry) {
            return read(values, replaceFront(at, 1, value(entry)));
          };
          auto fromSecond = [&] {
            return from(op.getSecond(),
                        add(readIndex(second, {row}), subtract(place, length)));
          };
          Value other = ifElse(atMost(length, place), fromSecond, none);
          return ifElse(
              less(place, length),
              [&] { return from(op.getFirst(), add(begin, place)); }, other);
        });
  }

private:
  static Values append(Values position, Value last) {
    position.push_back(last);
    return position;
  }
  static Values replaceFront(ArrayRef<Value> position, size_t count,
                             Value first) {
    Values replaced{first};
    llvm::append_range(replaced, position.drop_front(count));
    return replaced;
  }
  Values pickBase(Value bases, const Values &row) {
    size_t rank = llvm::cast<ShapedType>(bases.getType()).getRank();
    return rank == row.size() ? row : Values(rank, value(index(0)));
  }

  /// An op holds a static width or total as an i64.
  Size toIndex(Size size) {
    std::optional<int64_t> constant = getConstantIntValue(size);
    return constant ? index(*constant) : size;
  }
  Size limitTo(Size length, Size width) {
    if (!width)
      return length;
    require(atMost(index(0), toIndex(width)), "the width is negative");
    return lesser(length, toIndex(width));
  }
  Size lengthOf(Value tensor) {
    return tensor::getMixedSize(builder, loc, tensor, 0);
  }
  Size countRows(Value offsets) {
    return subtract(lengthOf(offsets), index(1));
  }

  /// Its first entry and its length.
  std::pair<Size, Size> getRow(Value offsets, Value row) {
    Value begin = readIndex(offsets, {row});
    return {begin, subtract(readIndex(offsets, add(row, index(1))), begin)};
  }

  /// The sum itself could wrap, so this sums the terms' quotients and their
  /// remainders. The mean is rounded toward zero.
  Value
  averageIntegers(Value count,
                  function_ref<Value(Type, function_ref<Value(Value)>)> sum) {
    auto quotient = [&](Value term) {
      return apply<arith::DivSIOp>(term, count);
    };
    auto remainder = [&](Value term) {
      return apply<arith::RemSIOp>(term, count);
    };
    Type word = count.getType();
    Value rest = sum(word, remainder), none = zero(word);
    Value mean = sum(word, quotient);
    mean = apply<arith::AddIOp>(mean, quotient(rest));
    rest = remainder(rest);
    auto areOpposed = [&](Value negative, Value positive) -> Value {
      Value isBelow = less(negative, none);
      return create<arith::ExtUIOp>(
          word, apply<arith::AndIOp>(isBelow, less(none, positive)));
    };
    Value raised = apply<arith::AddIOp>(mean, areOpposed(mean, rest));
    return apply<arith::SubIOp>(raised, areOpposed(rest, mean));
  }

  void requireSameRows(Size a, Size b) {
    require(equal(a, b), "the operands differ in their numbers of rows");
  }

  void requireNoOverflow(Value a, Value b) {
    Value sum = apply<arith::AddIOp>(a, b);
    Value fromA = apply<arith::XOrIOp>(a, sum);
    Value fromBoth = apply<arith::AndIOp>(fromA, apply<arith::XOrIOp>(b, sum));
    require(atMost(zero(a.getType()), fromBoth), "the cumsum overflows");
  }

  void checkOffsets(Value offsets, Size limit, Size base = {}) {
    require(less(index(0), lengthOf(offsets)), "the offsets have no entry");
    auto check = [&](Value at, Values previous) -> Values {
      Value entry =
          value(add(readIndex(offsets, {at}), base ? base : index(0)));
      require(atMost(previous[0], entry),
              "the offsets are negative or decrease");
      if (limit)
        require(atMost(entry, toIndex(limit)), "the offsets pass the end");
      return {entry};
    };
    loop(index(0), lengthOf(offsets), value(index(0)), check);
  }

  void checkLevels(ArrayRef<Value> offsets, Size entries) {
    for (Value level : llvm::reverse(offsets)) {
      checkOffsets(level, entries);
      entries = countRows(level);
    }
  }

  /// For each of `entries`, how many offsets are not above it, less one. That
  /// is its row, if it has one.
  Value findRows(Value offsets, Size entries) {
    Values all{value(index(0)), value(lengthOf(offsets))};
    return generate(entries, builder.getIndexType(), [&](Values at) {
      auto isOpen = [&](OpBuilder &, Location, ValueRange range) {
        create<scf::ConditionOp>(less(range[0], range[1]), range);
      };
      auto halve = [&](OpBuilder &, Location, ValueRange range) {
        Value middle = apply<arith::ShRUIOp>(add(range[0], range[1]), index(1));
        Value isBefore = atMost(readIndex(offsets, {middle}), at[0]);
        create<scf::YieldOp>(
            Values{select(isBefore, add(middle, index(1)), range[0]),
                   select(isBefore, range[1], middle)});
      };
      auto search = create<scf::WhileOp>(TypeRange(all), all, isOpen, halve);
      return value(subtract(search.getResult(0), index(1)));
    });
  }

  /// `body` gets an entry's row and its place in that row, if it has a row.
  Value inRow(Value rows, Value offsets, Value entry, Value otherwise,
              function_ref<Value(Value row, Value place)> body) {
    Value row = read(rows, entry);
    auto inside = [&] {
      return body(row, value(subtract(entry, readIndex(offsets, {row}))));
    };
    return ifElse(isWithin(row, countRows(offsets)), inside, otherwise);
  }

  /// The jagged result of `op`, with zeros outside the rows of `offsets`.
  Value fillRows(
      Operation *op, Value offsets,
      function_ref<Value(const Values &at, Value row, Value place, Value none)>
          body) {
    SmallVector<Size> sizes = getResultSizes(op);
    Value rows = findRows(offsets, sizes[0]);
    Value none = zero(getElementTypeOrSelf(op->getResult(0)));
    return generate(sizes, none.getType(), [&](const Values &at) {
      return inRow(rows, offsets, at[0], none, [&](Value row, Value place) {
        return body(at, row, place, none);
      });
    });
  }
};

} // namespace

Expander::Values expandJagged(Operation *op, Expander &emit) {
  Value result =
      TypeSwitch<Operation *, Value>(op)
          .Case<CheckOffsetsOp, CumsumOp, JaggedToPaddedOp, PaddedToJaggedOp,
                SegmentReduceOp, PositionsOp, JaggedSelectOp, JaggedConcatOp>(
              [&](auto jagged) { return JaggedExpander(emit).expand(jagged); })
          .DefaultUnreachable("not an op that can be expanded");
  return Expander::Values(op->getNumResults(), result);
}

} // namespace serrate
