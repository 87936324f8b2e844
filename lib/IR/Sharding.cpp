//===- Sharding.cpp - Shardings, resolved against their mesh --------------===//

#include "IR/LayoutBridge.h"
#include "IR/Symbols.h"
#include "IR/Syntax.h"
#include "Layout/Placements.h"
#include "serrate/IR/Ops.h"

#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;

namespace serrate {

bool Axis::conflictsWith(Axis other) const {
  if (meshAxis != other.meshAxis)
    return false;
  if (size == 1 || other.size == 1)
    return true;
  // Two parts are independent digits if one's stride is a multiple of the
  // other's whole span.
  return stride % (other.stride * other.size) != 0 &&
         other.stride % (stride * size) != 0;
}

int64_t getGroupSize(ArrayRef<Axis> axes) {
  int64_t size = 1;
  for (Axis axis : axes)
    size *= axis.size;
  return size;
}

Sharding Sharding::replicated(int64_t rank) {
  Sharding sharding;
  sharding.dims.resize(rank);
  return sharding;
}

bool Sharding::isReplicated() const {
  return partial.empty() &&
         llvm::all_of(dims, [](const Split &split) { return split.isWhole(); });
}

bool Sharding::uses(Axis axis) const {
  auto conflicts = [&](Axis other) { return axis.conflictsWith(other); };
  return llvm::any_of(partial, conflicts) ||
         llvm::any_of(replicatedAxes, conflicts) ||
         llvm::any_of(dims, [&](const Split &split) {
           return llvm::any_of(split.axes, conflicts);
         });
}

RankedTensorType Sharding::getLocalType(RankedTensorType global) const {
  SmallVector<int64_t> shape(global.getShape());
  for (auto [size, split] : llvm::zip_equal(shape, dims)) {
    int64_t pieces = getGroupSize(split.axes);
    if (pieces == 1 || ShapedType::isDynamic(size))
      continue;
    bool hasEmptyPieces = getGroupSize(split.getDividingAxes()) != pieces;
    int64_t extra = split.fenceposts && size > 0 ? 1 : 0;
    bool even = !split.rows && !hasEmptyPieces && (size - extra) % pieces == 0;
    size = even ? (size - extra) / pieces + extra : ShapedType::kDynamic;
  }
  return global.clone(shape);
}

Mesh::Mesh(FlatSymbolRefAttr name, ArrayRef<StringAttr> axisNames,
           ArrayRef<int64_t> axisSizes)
    : name(name), axisNames(axisNames), axisSizes(axisSizes) {}

/// Users may be verified before their mesh is, so this trusts nothing.
static std::optional<Mesh> readMesh(MeshOp op) {
  if (!op || !op.getAxisNamesAttr() || !op.getAxisSizesAttr() ||
      op.getAxisNames().size() != op.getAxisSizes().size())
    return std::nullopt;
  SmallVector<StringAttr> names;
  int64_t devices = 1;
  for (auto [name, size] : llvm::zip(op.getAxisNames(), op.getAxisSizes())) {
    if (!isa<StringAttr>(name) || size < 1 ||
        size > layout::maxDevices / devices)
      return std::nullopt;
    devices *= size;
    names.push_back(cast<StringAttr>(name));
  }
  return Mesh(FlatSymbolRefAttr::get(op.getSymNameAttr()), names,
              op.getAxisSizes());
}

std::optional<Mesh> Mesh::lookup(Operation *user, FlatSymbolRefAttr name) {
  return readMesh(lookupSymbolFrom<MeshOp>(user, name));
}

FlatSymbolRefAttr getMeshName(Attribute attr) {
  if (auto sharding = dyn_cast_or_null<ShardingAttr>(attr))
    return sharding.getMesh();
  if (auto placements = dyn_cast_or_null<PlacementsAttr>(attr))
    return placements.getMesh();
  if (auto spec = dyn_cast_or_null<SpecAttr>(attr))
    return spec.getMesh();
  return {};
}

FailureOr<Mesh> Mesh::of(Operation *function) {
  auto meshes = function->getBlock()->getOps<MeshOp>();
  if (meshes.empty())
    return Mesh();
  if (llvm::hasSingleElement(meshes))
    return readMesh(*meshes.begin()).value_or(Mesh());

  FlatSymbolRefAttr found;
  bool agree = true;
  auto note = [&](Operation *op, FlatSymbolRefAttr name) {
    if (!name || name == found || !agree)
      return;
    if (found) {
      op->emitError() << "a function uses one mesh, but this one uses " << found
                      << " and " << name;
      agree = false;
    }
    found = name;
  };
  auto signature = cast<FunctionOpInterface>(function);
  for (unsigned i = 0; i < signature.getNumArguments(); ++i)
    note(function, getMeshName(signature.getArgAttr(i, shardingAttrName)));
  for (unsigned i = 0; i < signature.getNumResults(); ++i)
    note(function, getMeshName(signature.getResultAttr(i, shardingAttrName)));
  function->walk([&](Operation *op) {
    if (isa<ConstrainOp, ReshardOp>(op))
      note(op, getMeshName(op->getAttr("sharding")));
    else if (isa_and_nonnull<SerrateDialect>(op->getDialect()))
      note(op, op->getAttrOfType<FlatSymbolRefAttr>("mesh"));
  });
  if (!agree)
    return failure();
  return found ? lookup(function, found).value_or(Mesh()) : Mesh();
}

int64_t Mesh::getDeviceCount() const { return llvm::product_of(axisSizes); }

Axis Mesh::getAxis(unsigned meshAxis) const {
  int64_t stride = llvm::product_of(getAxisSizes().drop_front(meshAxis + 1));
  return {static_cast<int32_t>(meshAxis), static_cast<int32_t>(stride),
          static_cast<int32_t>(axisSizes[meshAxis])};
}

std::vector<std::vector<int64_t>>
Mesh::getReplicaGroups(ArrayRef<Axis> axes) const {
  return layout::deviceGroups(toLayout(axes), getDeviceCount());
}

FailureOr<Axis> Mesh::resolve(AxisAttr attr, ErrorEmitter emitError) const {
  const auto *found = llvm::find(axisNames, attr.getName());
  if (found == axisNames.end()) {
    InFlightDiagnostic error = emitError();
    error << "unknown axis " << attr.getName() << "; mesh " << name << " has ";
    llvm::interleaveComma(axisNames, error);
    return error << (axisNames.empty() ? "no axes" : "");
  }
  Axis axis = getAxis(found - axisNames.begin());
  if (attr.getSize() == 0)
    return axis;
  int64_t before = attr.getPreSize();
  if (axis.size % before != 0 || axis.size / before % attr.getSize() != 0)
    return emitError() << "the part (" << before << ")" << attr.getSize()
                       << " does not divide axis " << attr.getName()
                       << " of size " << axis.size;
  axis.stride *= static_cast<int32_t>(axis.size / before / attr.getSize());
  axis.size = static_cast<int32_t>(attr.getSize());
  return axis;
}

static LogicalResult checkOwners(const Mesh &mesh, const Split &split,
                                 ErrorEmitter emitError) {
  for (auto [axis, owner] : llvm::zip(split.axes, split.owners))
    if (owner < 0 || owner >= axis.size)
      return emitError() << "axis " << mesh.getAxisNames()[axis.meshAxis]
                         << " has no coordinate " << owner
                         << "; they run from 0 to " << axis.size - 1;
  return success();
}

static FailureOr<Sharding> resolvePlacements(const Mesh &mesh,
                                             PlacementsAttr attr, int64_t rank,
                                             ErrorEmitter emitError) {
  std::vector<layout::Placement> placements;
  for (PlacementAttr placement : attr.getPlacements())
    placements.push_back({placement.getDim(), placement.getSplitFactor()});
  std::string error;
  auto order =
      layout::resolvePlacements(placements, mesh.getAxisSizes(), rank, error);
  if (!order)
    return emitError() << error;

  Sharding sharding = Sharding::replicated(rank);
  for (auto [axis, placement] : llvm::enumerate(attr.getPlacements())) {
    std::optional<int32_t> owner = placement.getOwner();
    if (!owner)
      continue;
    if (rank == 0)
      return emitError() << "On needs a dimension that it can leave empty, "
                            "but the tensor has rank 0";
    sharding.dims[0].axes.push_back(mesh.getAxis(axis));
    sharding.dims[0].owners.push_back(*owner);
    if (failed(checkOwners(mesh, sharding.dims[0], emitError)))
      return failure();
  }
  for (auto [split, axes] : llvm::zip_equal(sharding.dims, *order))
    for (int64_t axis : axes)
      split.axes.push_back(mesh.getAxis(axis));
  for (auto [axis, placement] : llvm::enumerate(attr.getPlacements())) {
    std::optional<Combiner> combiner = placement.getPartial();
    if (!combiner)
      continue;
    if (!sharding.partial.empty() && sharding.combiner != *combiner)
      return emitError() << "a tensor has one kind of pending reduction, but "
                            "these placements have "
                         << stringifyCombiner(sharding.combiner) << " and "
                         << stringifyCombiner(*combiner);
    sharding.combiner = *combiner;
    sharding.partial.push_back(mesh.getAxis(axis));
  }
  return sharding;
}

static FailureOr<Sharding> resolveSpec(const Mesh &mesh, SpecAttr spec,
                                       int64_t rank, ErrorEmitter emitError) {
  MLIRContext *context = spec.getContext();
  ArrayRef<StringAttr> names = mesh.getAxisNames();
  auto toAxes = [&](ArrayAttr written,
                    SmallVectorImpl<AxisAttr> &axes) -> LogicalResult {
    for (Attribute axis : written) {
      auto number = dyn_cast<IntegerAttr>(axis);
      if (number && number.getInt() >= std::ssize(names))
        return emitError() << "the dims_mapping has mesh axis "
                           << number.getInt() << ", but the mesh has only "
                           << names.size() << ", numbered from 0";
      axes.push_back(AxisAttr::get(
          context, number ? names[number.getInt()] : cast<StringAttr>(axis),
          /*preSize=*/1, /*size=*/0));
    }
    return success();
  };
  SmallVector<SplitAttr> dims;
  for (ArrayAttr written : spec.getDims()) {
    SmallVector<AxisAttr> axes;
    if (written && failed(toAxes(written, axes)))
      return failure();
    dims.push_back(SplitAttr::get(context, axes, {}, /*fenceposts=*/false,
                                  /*undecided=*/!written));
  }
  // Whole dimensions at the end of a PartitionSpec need not be written.
  SplitAttr whole = mesh.toAttr(Split());
  if (!spec.getIsMapping() &&
      llvm::all_of(llvm::drop_begin(dims, std::min<size_t>(rank, dims.size())),
                   [&](SplitAttr split) { return split == whole; }))
    dims.resize(rank, whole);
  SmallVector<AxisAttr> partial;
  if (failed(toAxes(spec.getPartial(), partial)))
    return failure();
  return mesh.resolve(ShardingAttr::get(context, spec.getMesh(), dims,
                                        spec.getCombiner(), partial, {}),
                      rank, emitError);
}

static LogicalResult checkLocal(const Mesh &mesh, ArrayRef<AxisAttr> local,
                                const Sharding &sharding,
                                ErrorEmitter emitError) {
  SmallVector<Axis> axes;
  for (AxisAttr attr : local) {
    FailureOr<Axis> axis = mesh.resolve(attr, emitError);
    if (failed(axis))
      return failure();
    axes.push_back(*axis);
  }
  if (sharding.dims.empty() ||
      !std::ranges::is_permutation(axes, sharding.dims.back().axes))
    return emitError()
           << "'local' must name exactly the axes of the last dimension";
  if (sharding.dims.back().undecided || !sharding.dims.back().owners.empty())
    return emitError() << "the last dimension of a 'local' tensor can't be "
                          "open, or have an owner";
  if (!sharding.partial.empty())
    return emitError() << "a tensor can't be both 'partial' and 'local'";
  return success();
}

FailureOr<Sharding> Mesh::resolve(Attribute attr, int64_t rank,
                                  ErrorEmitter emitError) const {
  if (auto placements = dyn_cast<PlacementsAttr>(attr))
    return resolvePlacements(*this, placements, rank, emitError);
  if (auto spec = dyn_cast<SpecAttr>(attr))
    return resolveSpec(*this, spec, rank, emitError);

  auto written = cast<ShardingAttr>(attr);
  if (static_cast<int64_t>(written.getDims().size()) != rank)
    return emitError() << "the sharding has " << written.getDims().size()
                       << " dimensions, but the tensor has rank " << rank;
  Sharding sharding = Sharding::replicated(rank);
  auto append = [&](ArrayRef<AxisAttr> attrs,
                    SmallVectorImpl<Axis> &axes) -> LogicalResult {
    for (AxisAttr axisAttr : attrs) {
      FailureOr<Axis> axis = resolve(axisAttr, emitError);
      if (failed(axis))
        return failure();
      if (&axes == &sharding.replicatedAxes &&
          Sharding{sharding.dims, sharding.partial}.uses(*axis))
        return emitError() << "axis " << axisAttr.getName()
                           << " is both replicated and used";
      if (sharding.uses(*axis))
        return emitError() << "axis " << axisAttr.getName()
                           << " is used more than once"
                           << (axisAttr.getSize() ? ": its parts overlap" : "");
      axes.push_back(*axis);
    }
    return success();
  };
  for (auto [split, dim] : llvm::zip_equal(sharding.dims, written.getDims())) {
    if (failed(append(dim.getAxes(), split.axes)))
      return failure();
    split.rows = dim.getRows();
    split.fenceposts = dim.getFenceposts();
    split.undecided = dim.getUndecided();
    split.priority = dim.getPriority();
    llvm::append_range(split.owners, dim.getOwners());
    if (failed(checkOwners(*this, split, emitError)))
      return failure();
  }
  if (failed(append(written.getPartial(), sharding.partial)) ||
      failed(append(written.getReplicated(), sharding.replicatedAxes)))
    return failure();
  llvm::sort(sharding.replicatedAxes, inMeshOrder);
  llvm::sort(sharding.partial, inMeshOrder);
  if (!sharding.partial.empty())
    sharding.combiner = written.getCombiner();
  sharding.local = !written.getLocal().empty();
  if (sharding.local &&
      failed(checkLocal(*this, written.getLocal(), sharding, emitError)))
    return failure();
  return sharding;
}

static auto errorAt(Attribute attr) {
  return [attr] { return emitError(UnknownLoc::get(attr.getContext())); };
}

Sharding Mesh::get(Attribute attr, int64_t rank) const {
  return resolve(attr, rank, errorAt(attr)).value();
}

Split Mesh::get(SplitAttr attr) const {
  Split split{{},
              attr.getRows(),
              attr.getFenceposts(),
              attr.getUndecided(),
              attr.getPriority()};
  llvm::append_range(split.owners, attr.getOwners());
  for (AxisAttr axis : attr.getAxes())
    split.axes.push_back(resolve(axis, errorAt(attr)).value());
  return split;
}

SmallVector<Axis> Mesh::get(ArrayAttr axes) const {
  return llvm::map_to_vector(axes.getAsRange<AxisAttr>(), [&](AxisAttr axis) {
    return resolve(axis, errorAt(axis)).value();
  });
}

AxisAttr Mesh::toAttr(Axis axis) const {
  Axis whole = getAxis(axis.meshAxis);
  int64_t preSize = whole.stride * whole.size / (axis.stride * axis.size);
  return AxisAttr::get(name.getContext(), axisNames[axis.meshAxis], preSize,
                       axis == whole ? 0 : axis.size);
}

static SmallVector<AxisAttr> toAttrs(const Mesh &mesh, ArrayRef<Axis> axes) {
  return llvm::map_to_vector(axes,
                             [&](Axis axis) { return mesh.toAttr(axis); });
}

ArrayAttr Mesh::toAttr(ArrayRef<Axis> axes) const {
  return ArrayAttr::get(name.getContext(),
                        llvm::to_vector_of<Attribute>(toAttrs(*this, axes)));
}

SplitAttr Mesh::toAttr(const Split &split) const {
  return SplitAttr::get(name.getContext(), toAttrs(*this, split.axes),
                        split.rows, split.fenceposts, split.undecided,
                        split.priority, split.owners);
}

ShardingAttr Mesh::toAttr(const Sharding &sharding) const {
  auto dims = llvm::map_to_vector(
      sharding.dims, [&](const Split &split) { return toAttr(split); });
  return ShardingAttr::get(name.getContext(), name, dims, sharding.combiner,
                           toAttrs(*this, sharding.partial),
                           sharding.local ? dims.back().getAxes()
                                          : ArrayRef<AxisAttr>(),
                           toAttrs(*this, sharding.replicatedAxes));
}

ShardingAttr getSharding(Value value) {
  if (auto result = dyn_cast<OpResult>(value)) {
    auto all = result.getOwner()->getAttrOfType<ArrayAttr>(shardingsAttrName);
    if (!all || all.size() != result.getOwner()->getNumResults())
      return {};
    return dyn_cast<ShardingAttr>(all[result.getResultNumber()]);
  }
  auto argument = cast<BlockArgument>(value);
  Block *block = argument.getOwner();
  auto function = dyn_cast<FunctionOpInterface>(block->getParentOp());
  if (!function || !block->isEntryBlock())
    return {};
  return function.getArgAttrOfType<ShardingAttr>(argument.getArgNumber(),
                                                 shardingAttrName);
}

} // namespace serrate
