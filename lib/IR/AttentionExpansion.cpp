//===- AttentionExpansion.cpp - Attention, written out --------------------===//

#include "IR/AttentionExpansion.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace serrate {

static Value toFloat(OpEmitter &emit, Value value, Type type) {
  if (value.getType() == type)
    return value;
  if (value.getType().getIntOrFloatBitWidth() < type.getIntOrFloatBitWidth())
    return emit.create<arith::ExtFOp>(type, value);
  return emit.create<arith::TruncFOp>(type, value);
}

static std::string without(std::string letters, char dropped) {
  std::erase(letters, dropped);
  return letters;
}

static SmallVector<int64_t> findUnits(StringRef letters) {
  return llvm::filter_to_vector(llvm::seq<int64_t>(std::ssize(letters)),
                                [&](int64_t at) { return letters[at] == '_'; });
}

Lettered AttentionExpansion::dropUnits(OpEmitter &emit,
                                       const Lettered &source) {
  return {emit.dropUnitDims(source.tensor, findUnits(source.letters)),
          without(source.letters, '_')};
}

Value AttentionExpansion::addUnits(Value tensor, const Lettered &result) {
  return emit.cast(emit.addUnitDims(tensor, findUnits(result.letters)),
                   result.tensor.getType());
}

AttentionExpansion::AttentionExpansion(const Attention &attention,
                                       OpEmitter &emit)
    : attention(attention), emit(emit) {
  for (auto [read, entry] : llvm::zip(
           attention.reads,
           attention.body.getArguments().take_back(attention.reads.size())))
    known[entry] = dropUnits(emit, read);
}

std::string AttentionExpansion::unite(ArrayRef<Lettered> tensors) const {
  std::string letters = attention.batch + "qk";
  std::erase_if(letters, [&](char letter) {
    return llvm::none_of(tensors, [&](auto &each) { return each.has(letter); });
  });
  return letters;
}

Lettered AttentionExpansion::build(ArrayRef<Lettered> inputs, StringRef letters,
                                   Type element,
                                   std::optional<Combiner> combiner,
                                   OpEmitter::Body body) {
  std::string loops = letters.str();
  SmallVector<OpFoldResult> sizes(letters.size());
  for (const Lettered &input : inputs)
    for (auto [dim, letter] : llvm::enumerate(input.letters))
      if (size_t loop = loops.find(letter); loop == std::string::npos)
        loops += letter;
      else if (loop < sizes.size() && !sizes[loop])
        sizes[loop] = tensor::getMixedSize(emit.builder, emit.loc, input.tensor,
                                           static_cast<int64_t>(dim));
  for (auto [size, letter] : llvm::zip_equal(sizes, letters))
    size = size ? size : attention.getSize(emit, letter);

  SmallVector<AffineMap> maps;
  auto addMap = [&](StringRef own) {
    maps.push_back(AffineMap::getMultiDimMapWithTargets(
        loops.size(),
        llvm::map_to_vector(
            own, [&](char each) -> unsigned { return loops.find(each); }),
        emit.builder.getContext()));
  };
  SmallVector<Value> tensors;
  for (const Lettered &input : inputs) {
    tensors.push_back(input.tensor);
    addMap(input.letters);
  }
  addMap(letters);
  SmallVector<utils::IteratorType> iterators(letters.size(),
                                             utils::IteratorType::parallel);
  iterators.resize(loops.size(), utils::IteratorType::reduction);
  Value init = combiner ? emit.fill(sizes, emit.identity(*combiner, element))
                        : emit.empty(sizes, element);
  auto generic = emit.create<linalg::GenericOp>(
      init.getType(), tensors, init, maps, iterators,
      [&](OpBuilder &nested, Location loc, ValueRange entries) {
        OpEmitter inner(nested, loc);
        Value term = body(inner, entries.drop_back());
        inner.create<linalg::YieldOp>(
            combiner ? inner.combine(*combiner, entries.back(), term) : term);
      });
  return {generic.getResult(0), letters.str()};
}

Lettered AttentionExpansion::spread(const Lettered &source, StringRef letters) {
  if (source.letters == letters && isa<TensorType>(source.tensor.getType()))
    return source;
  return build(source, letters, getElementTypeOrSelf(source.tensor),
               std::nullopt, [](OpEmitter &, ValueRange in) { return in[0]; });
}

Lettered AttentionExpansion::multiply(const Lettered &left,
                                      const Lettered &right, StringRef letters,
                                      Type element) {
  return build({left, right}, letters, element, Combiner::Sum,
               [&](OpEmitter &inner, ValueRange in) {
                 Value first = toFloat(inner, in[0], element);
                 return inner.create<arith::MulFOp>(
                     first, toFloat(inner, in[1], element));
               });
}

void AttentionExpansion::buildStep(Operation *step) {
  auto operands = llvm::map_to_vector(step->getOperands(),
                                      [&](Value each) { return get(each); });
  if (auto across = dyn_cast<AcrossKeysOp>(step)) {
    std::string letters = without(unite(operands), 'k');
    Lettered terms =
        operands[0].has('k') ? operands[0] : spread(operands[0], letters + 'k');
    known[across] =
        build(terms, letters, across.getType(), across.getCombiner(),
              [](OpEmitter &, ValueRange in) { return in[0]; });
    return;
  }
  IRMapping mapping;
  SmallVector<Value> entries;
  SmallVector<Lettered> tensors;
  for (auto [value, operand] : llvm::zip_equal(step->getOperands(), operands))
    if (isa<TensorType>(operand.tensor.getType())) {
      entries.push_back(value);
      tensors.push_back(operand);
    } else {
      mapping.map(value, operand.tensor);
    }
  for (OpResult result : step->getResults()) {
    auto clone = [&](OpEmitter &at, ValueRange in) {
      mapping.map(entries, in);
      return at.builder.clone(*step, mapping)
          ->getResult(result.getResultNumber());
    };
    known[result] = tensors.empty()
                        ? Lettered{clone(emit, {}), ""}
                        : build(tensors, unite(tensors), result.getType(),
                                std::nullopt, clone);
  }
}

Lettered AttentionExpansion::get(Value value) {
  if (value.getParentBlock() != &attention.body)
    return {value, ""};
  if (known.contains(value))
    return known[value];
  if (auto score = dyn_cast<BlockArgument>(value)) {
    size_t first = 2 * size_t{score.getArgNumber()};
    std::array pair{dropUnits(emit, attention.factors[first]),
                    dropUnits(emit, attention.factors[first + 1])};
    return known[value] =
               multiply(pair[0], pair[1], unite(pair), value.getType());
  }
  // In order, so that a long body does not nest calls.
  DenseSet<Operation *> needed{value.getDefiningOp()};
  for (Operation &step : llvm::reverse(attention.body))
    if (needed.contains(&step))
      for (Value operand : step.getOperands())
        if (!known.contains(operand))
          needed.insert(operand.getDefiningOp());
  for (Operation &step : attention.body)
    if (needed.contains(&step))
      buildStep(&step);
  return known[value];
}

Value AttentionExpansion::buildResult(size_t index) {
  const Lettered &result = attention.results[index];
  std::string letters = without(result.letters, '_');
  Type element = getElementTypeOrSelf(result.tensor);
  Lettered weights =
      spread(get(attention.getWeights()[index]),
             attention.batch + (attention.isOfQuery(index) ? "q" : "qk"));
  Lettered sums =
      index < attention.values.size()
          ? multiply(weights, dropUnits(emit, attention.values[index]), letters,
                     element)
          : build(
                weights, letters, element,
                letters.size() < weights.letters.size()
                    ? std::optional(Combiner::Sum)
                    : std::nullopt,
                [&](OpEmitter &inner, ValueRange in) {
                  return toFloat(inner, in[0], element);
                });
  return addUnits(sums.tensor, result);
}

/// The op on one block of its queries. Returns the results with that block in.
static SmallVector<Value> buildBlock(RewriterBase &rewriter,
                                     const Attention &attention, Value begin,
                                     Value count, ValueRange carried) {
  OpEmitter emit(rewriter, attention.op->getLoc());
  auto getBegins = [&](const Lettered &each) {
    return llvm::map_to_vector(each.letters, [&](char letter) {
      return letter == 'q' ? OpFoldResult(begin) : emit.index(0);
    });
  };
  AttentionParts parts = attention;
  for (Lettered &each :
       llvm::concat<Lettered>(parts.factors, parts.values, parts.reads))
    if (each.has('q')) {
      SmallVector<OpFoldResult> sizes = emit.sizesOf(each.tensor);
      sizes[each.letters.find('q')] = count;
      each.tensor = emit.slice(each.tensor, getBegins(each), sizes);
    }
  SmallVector<Type> types;
  for (auto [result, whole] : llvm::zip_equal(parts.results, carried)) {
    auto type = cast<RankedTensorType>(whole.getType());
    SmallVector<int64_t> shape(type.getShape());
    if (result.has('q'))
      shape[result.letters.find('q')] = ShapedType::kDynamic;
    types.push_back(type.clone(shape));
  }
  AttentionOp block = parts.build(emit, types);
  rewriter.cloneRegionBefore(attention.op->getRegion(0), block.getRegion(),
                             block.getRegion().end());
  SmallVector<Value> updated;
  for (auto [result, part, whole] :
       llvm::zip_equal(parts.results, block.getResults(), carried))
    updated.push_back(
        result.has('q')
            ? emit.insertSlice(part, whole, getBegins(result))
            : emit.cast(emit.map(emit.sizesOf(whole),
                                 getElementTypeOrSelf(whole), {whole, part}, {},
                                 [](OpEmitter &inner, ValueRange in) {
                                   return inner.combine(Combiner::Sum, in[0],
                                                        in[1]);
                                 }),
                        whole.getType()));
  OpBuilder::InsertionGuard guard(rewriter);
  expandAttention(rewriter, block, /*maxScores=*/0);
  return updated;
}

/// Returns nothing if one block is known to take all queries.
static SmallVector<Value> buildInBlocks(RewriterBase &rewriter,
                                        const Attention &attention,
                                        int64_t maxScores) {
  OpEmitter emit(rewriter, attention.op->getLoc());
  auto atLeastOne = [&](OpFoldResult size) {
    return rewriter.createOrFold<arith::MaxSIOp>(emit.loc, emit.value(size),
                                                 emit.value(emit.index(1)));
  };
  OpFoldResult perQuery = emit.index(1), queries = attention.getSize(emit, 'q');
  for (char letter : attention.batch + 'k')
    perQuery = emit.multiply(perQuery, attention.getSize(emit, letter));
  Value step = atLeastOne(rewriter.createOrFold<arith::DivSIOp>(
      emit.loc, emit.value(emit.index(maxScores)), atLeastOne(perQuery)));
  if (std::optional<int64_t> known = getConstantIntValue(queries);
      known && getConstantIntValue(step) >= known)
    return {};

  SmallVector<Value> results;
  for (auto [at, result] : llvm::enumerate(attention.results)) {
    // A sum over the blocks is rounded once, like one over all queries.
    Type element = result.has('q') ? getElementTypeOrSelf(result.tensor)
                                   : attention.getProductType();
    results.push_back(emit.fill(attention.getResultSizes(emit, at),
                                emit.identity(Combiner::Sum, element)));
  }
  Value end = emit.value(queries);
  auto loop =
      emit.create<scf::ForOp>(emit.value(emit.index(0)), end, step, results);
  rewriter.setInsertionPointToStart(loop.getBody());
  Value begin = loop.getInductionVar();
  Value count =
      emit.create<arith::MinSIOp>(step, emit.value(emit.subtract(end, begin)));
  // The block is expanded before the loop has an end, so a stand-in holds it.
  auto yield = emit.create<scf::YieldOp>(loop.getRegionIterArgs());
  rewriter.setInsertionPoint(yield);
  yield->setOperands(
      buildBlock(rewriter, attention, begin, count, loop.getRegionIterArgs()));
  rewriter.setInsertionPointAfter(loop);
  results = loop.getResults();
  for (auto [sums, result] : llvm::zip_equal(results, attention.results)) {
    Type element = getElementTypeOrSelf(result.tensor);
    if (getElementTypeOrSelf(sums) != element)
      sums = emit.map(emit.sizesOf(sums), element, sums, {},
                      [&](OpEmitter &inner, ValueRange in) {
                        return toFloat(inner, in[0], element);
                      });
    sums = emit.cast(sums, result.tensor.getType());
  }
  return results;
}

void expandAttention(RewriterBase &rewriter, AttentionOp op,
                     int64_t maxScores) {
  if (op.getOffsets())
    op = padRows(rewriter, op);
  rewriter.setInsertionPoint(op);
  Attention attention(op);
  SmallVector<Value> results;
  if (maxScores > 0)
    results = buildInBlocks(rewriter, attention, maxScores);
  if (results.empty()) {
    OpEmitter emit(rewriter, op.getLoc());
    AttentionExpansion expansion(attention, emit);
    for (size_t index = 0; index < op.getNumResults(); ++index)
      results.push_back(expansion.buildResult(index));
  }
  rewriter.replaceOp(op, results);
}

} // namespace serrate
