//===- SeededInputs.cpp - Valid random inputs for a program ---------------===//

#include "Check/SeededInputs.h"

#include "Analysis/SizeAnalysis.h"
#include "Check/InputRoles.h"
#include "Execution/EntryFunction.h"
#include "IR/ExampleShape.h"
#include "Runtime/Elements.h"
#include "Runtime/StridedCopy.h"
#include "Source/Source.h"

#include "mlir/IR/TypeUtilities.h"

#include <cmath>
#include <numeric>

using namespace mlir;
using namespace serrate;
using RoleKind = InputRole::RoleKind;

namespace {

/// The SplitMix64 generator, which can jump to any of its outputs.
uint64_t getRandomBits(uint64_t stream, uint64_t position) {
  uint64_t bits = stream + (position + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

/// Bell-shaped, with mean 0 and variance 1, and the same on every machine.
double toBell(uint64_t bits) {
  uint64_t sum = 0;
  for (int part = 0; part < 4; ++part, bits >>= 16)
    sum += bits & 0xffff;
  return (static_cast<double>(sum) / 0xffff - 2) * std::sqrt(3.0);
}

int64_t getLargestValue(const ArrayType &type) {
  return llvm::maxIntN(8 * type.getElementBytes());
}

class SeededInputs final : public ArraySource {
public:
  SeededInputs(std::vector<ArrayType> types, std::vector<InputRole> roles,
               uint64_t seed)
      : types(std::move(types)), roles(std::move(roles)), seed(seed) {}

  llvm::Expected<ArrayType> getType(size_t index) override {
    if (!types[index].getBytes())
      return makeError("{0} would be {1}, which is too large", getName(index),
                       types[index].toString());
    return types[index];
  }

  llvm::Error readBox(size_t index, const layout::Box &box,
                      void *output) override {
    const ArrayType &type = types[index];
    if (layout::volume(box) == 0)
      return llvm::Error::success();
    if (roles[index].holdsRows()) {
      llvm::Expected<Array> rows = makeRows(index, /*mayJoin=*/true);
      if (!rows)
        return rows.takeError();
      runtime::copyBox(box, type.getElementBytes(), output, box,
                       rows->getData(), type.getBox());
      return llvm::Error::success();
    }
    runtime::visitElement(type.element, [&]<typename Element>(Element) {
      auto *next = static_cast<typename Element::Stored *>(output);
      forEachPosition(type.shape, box, 0, [&](int64_t position) {
        *next++ = Element::store(
            static_cast<typename Element::Value>(makeElement(index, position)));
      });
    });
    return llvm::Error::success();
  }

  std::string getName(size_t index) const override {
    return "the seeded arg" + std::to_string(index);
  }

private:
  template <typename Visit>
  static void forEachPosition(ArrayRef<int64_t> shape,
                              ArrayRef<layout::Range> box, int64_t outer,
                              const Visit &visit) {
    if (shape.empty())
      return visit(outer);
    for (int64_t i = box.front().begin; i < box.front().end; ++i) {
      if (shape.size() == 1)
        visit(outer * shape.front() + i);
      else
        forEachPosition(shape.drop_front(), box.drop_front(),
                        outer * shape.front() + i, visit);
    }
  }

  uint64_t getBits(size_t index, int64_t position) const {
    return getRandomBits(getRandomBits(seed, index), position);
  }

  double makeElement(size_t index, int64_t position) const {
    const ArrayType &type = types[index];
    const InputRole &role = roles[index];
    uint64_t bits = getBits(index, position);
    if (runtime::isFloat(type.element)) {
      if (!role.isPositive)
        return toBell(bits) / std::sqrt(role.fanIn);
      // Terms of one sign add up, where others would cancel.
      return (1 + toBell(bits) / 4) / static_cast<double>(role.fanIn);
    }
    if (type.element == SERRATE_I1)
      return static_cast<double>(bits & 1);
    if (role.kind == RoleKind::Total)
      return seededTotal;
    // A scalar is often a count or a width, with which 0 would test nothing.
    int64_t lowest = role.isPositive || (type.shape.empty() && !role.limit);
    int64_t count = std::min(role.limit.value_or(8), getLargestValue(type));
    return static_cast<double>(count > lowest ? lowest + bits % (count - lowest)
                                              : 0);
  }

  /// Lengths or offsets, for rows of which some are empty and some long.
  llvm::Expected<Array> makeRows(size_t index, bool mayJoin) const {
    const InputRole &role = roles[index];
    llvm::Expected<Array> array = Array::allocate(types[index]);
    if (!array || array->size() == 0)
      return array;
    bool isOffsets = role.kind == RoleKind::Offsets;
    int64_t entries = (isOffsets || role.isKeyed) && !array->getShape().empty()
                          ? array->getShape().back()
                          : array->size();
    for (int64_t first = 0; first < array->size(); first += entries) {
      std::vector<int64_t> offsets =
          makeOffsets(index, first, isOffsets ? entries - 1 : entries, mayJoin);
      for (int64_t i = 0; i < entries; ++i)
        array->setNumber(
            first + i,
            static_cast<double>(isOffsets ? offsets[i]
                                          : offsets[i + 1] - offsets[i]));
    }
    return array;
  }

  std::vector<int64_t> makeOffsets(size_t index, int64_t key, int64_t rows,
                                   bool mayJoin) const {
    const InputRole &role = roles[index];
    std::vector<int64_t> offsets(rows + 1);
    if (mayJoin && !role.joins.empty()) {
      for (unsigned part : role.joins)
        for (auto [sum, offset] :
             llvm::zip(offsets, makeOffsets(part, key, rows, part < index)))
          sum += offset;
      return offsets;
    }
    for (int64_t row = 0; row < rows; ++row) {
      uint64_t bits = getBits(index, key + row);
      auto size = static_cast<int64_t>(4 + (bits >> 8) % 29);
      offsets[row + 1] = offsets[row] + (bits % 6 == 0 ? 0 : size * size);
    }
    int64_t total = std::clamp<int64_t>(role.limit.value_or(4 * rows), 0,
                                        getLargestValue(types[index]));
    auto weight = static_cast<double>(std::max<int64_t>(offsets.back(), 1));
    for (int64_t &offset : offsets)
      offset = static_cast<int64_t>(static_cast<double>(offset) / weight *
                                    static_cast<double>(total));
    if (rows > 0)
      offsets.back() = total;
    return offsets;
  }

  std::vector<ArrayType> types;
  std::vector<InputRole> roles;
  uint64_t seed;
};

size_t countDynamic(const ArrayType &type) {
  return llvm::count(type.shape, ShapedType::kDynamic);
}

/// Settles the dynamic sizes that `module` determines, and then gives up to
/// `choices` unknowns a value. Lengths and offsets get fewer entries than
/// `size`, so that their rows are not all short.
void settleSizes(ModuleOp module, ArrayRef<InputRole> roles, int64_t size,
                 size_t choices, MutableArrayRef<ArrayType> types) {
  func::FuncOp main = *findMain(module);
  SizeAnalysis analysis(main);
  bool areRelated = !isPartitioned(module) && succeeded(analysis.verify());
  DenseMap<int, int64_t> values{{0, 0}};
  for (auto [argument, role, type] :
       llvm::zip(main.getArguments(), roles, types)) {
    for (auto [dim, entry] : llvm::enumerate(type.shape)) {
      if (ShapedType::isStatic(entry))
        continue;
      int64_t wanted = role.holdsRows() ? size / 4 + 1 : size;
      if (!areRelated) {
        entry = role.kind == RoleKind::Offsets ? size + 1 : size;
        continue;
      }
      auto [symbol, offset] = analysis.getSize(argument, dim);
      if (values.size() <= choices)
        values.try_emplace(symbol, wanted - offset);
      if (values.contains(symbol))
        entry = std::max<int64_t>(values[symbol] + offset, 0);
    }
  }
}

/// Chooses one unknown at a time, since that may decide others, as the sizes of
/// two tensors decide their concatenation's. Returns `module` with those sizes,
/// or null if they don't fit.
OwningOpRef<ModuleOp> chooseSizes(ModuleOp module, ArrayRef<InputRole> roles,
                                  int64_t size,
                                  MutableArrayRef<ArrayType> types) {
  constexpr int carefulRounds = 8;
  ScopedDiagnosticHandler silence(module.getContext(), [](Diagnostic &) {});
  OwningOpRef<ModuleOp> sized =
      isPartitioned(module) ? module.clone() : specialize(module, types);
  for (int round = 0; sized && llvm::any_of(types, countDynamic); ++round) {
    settleSizes(*sized, roles, size, round < carefulRounds ? 1 : SIZE_MAX,
                types);
    if (!isPartitioned(module))
      sized = specialize(module, types);
  }
  return sized;
}

std::vector<ArrayType> withExampleShapes(func::FuncOp main,
                                         std::vector<ArrayType> types) {
  for (auto [index, type] : llvm::enumerate(types))
    if (DenseI64ArrayAttr example = getExampleShape(main, index))
      type.shape = example.asArrayRef();
  return types;
}

} // namespace

std::unique_ptr<ArraySource> serrate::makeSeededInputs(ModuleOp module,
                                                       uint64_t seed) {
  if (failed(findMain(module)))
    return nullptr;
  OwningOpRef<ModuleOp> inferred = module.clone();
  if (failed(inferShapes(*inferred)))
    return nullptr;
  func::FuncOp main = *findMain(*inferred);

  std::vector<ArrayType> declared;
  size_t mostDynamic = 0;
  for (auto [index, type] : llvm::enumerate(getGlobalArgumentTypes(main))) {
    if (isa<UnrankedTensorType>(type)) {
      emitError(main.getArgument(index).getLoc())
          << "argument " << index << " of " << describeFunction(main)
          << " has no rank, so it can't be seeded; give --inputs";
      return nullptr;
    }
    declared.push_back({*getRuntimeType(getElementTypeOrSelf(type))});
    if (auto tensor = dyn_cast<RankedTensorType>(type))
      declared.back().shape = tensor.getShape();
    mostDynamic = std::max(mostDynamic, countDynamic(declared.back()));
  }
  std::vector<InputRole> roles = findInputRoles(main, declared);
  if (mostDynamic == 0)
    return std::make_unique<SeededInputs>(declared, roles, seed);

  // A prime, which no mesh divides, or else a number that reshapes can. They
  // shrink as more of them multiply.
  constexpr int64_t sizes[][2] = {{101, 960}, {29, 48}, {11, 12}, {3, 4}};
  // Examples come first, since they also pass whatever the program asserts.
  SmallVector<std::vector<ArrayType>, 2> starts{declared};
  if (hasExampleShapes(main))
    starts.insert(starts.begin(), withExampleShapes(main, declared));
  for (const std::vector<ArrayType> &start : starts) {
    for (int64_t size : sizes[std::min<size_t>(mostDynamic, 4) - 1]) {
      std::vector<ArrayType> types = start;
      if (OwningOpRef<ModuleOp> sized =
              chooseSizes(*inferred, roles, size, types))
        return std::make_unique<SeededInputs>(
            types, findInputRoles(*findMain(*sized), types), seed);
    }
  }
  emitError(main.getLoc(), "found no dynamic sizes that fit each other, to "
                           "seed the arguments with; give --inputs");
  return nullptr;
}
