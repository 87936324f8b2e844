//===- Deliveries.cpp - The last loops of an entry point ------------------===//

#include "Lowering/Ops/Deliveries.h"

#include "Analysis/Delivery.h"

#include "llvm/ADT/EquivalenceClasses.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace serrate::lowering {

static void writeShape(Emitter &emitter, Value descriptors, size_t number,
                       ArrayRef<Index> sizes) {
  Descriptor fields(number);
  emitter.store(emitter.value(std::ssize(sizes)), descriptors, emitter.i64,
                fields.rank);
  for (int64_t d = 0; d < std::ssize(sizes); ++d)
    emitter.store(emitter.value(sizes[d]), descriptors, emitter.i64,
                  fields.shape + d);
}

static void returnBuffer(Emitter &emitter, Value descriptors, size_t number,
                         Item item, Type type) {
  Tensor owned =
      item.scalar
          ? own(emitter, Tensor::splat(type, {}, item.scalar), Place::Host)
          : own(emitter, std::move(item.tensor));
  emitter.store(owned.leaves[0].buffer->release(), descriptors, emitter.pointer,
                Descriptor(number).data);
  writeShape(emitter, descriptors, number, owned.sizes);
}

/// Stores each source in the destination at its position, but reads all sources
/// of an element before it writes any.
static void assignTogether(Emitter &emitter, ArrayRef<Tensor> destinations,
                           ArrayRef<Tensor> sources) {
  if (sources.size() == 1)
    return assign(emitter, destinations[0], sources[0]);
  ArrayRef<Index> sizes = destinations[0].sizes;
  forEachInParallel(emitter, sizes, llvm::to_vector(llvm::seq(sizes.size())),
                    workOf(sources), [&](ArrayRef<Index> position) {
                      for (auto [value, destination] : llvm::zip_equal(
                               read(emitter, sources, position), destinations))
                        write(emitter, value, destination, position);
                    });
}

void keepOldEntries(Emitter &emitter, const Tensor &slice, bool isShared) {
  Indices box{bytesPerElement(slice.element), std::ssize(slice.sizes)};
  for (auto [size, stride] : llvm::zip_equal(slice.sizes, slice.strides()))
    box.append({size, stride});
  emitter.callRuntime("serrate_keep_old_entries",
                      {addressOf(emitter, slice), emitter.array(box),
                       emitter.integer(emitter.i32, isShared)});
}

namespace {

class Deliverer {
public:
  Deliverer(Emitter &emitter, func::FuncOp function, Value descriptors)
      : emitter(emitter), function(function), descriptors(descriptors),
        mesh(Mesh::of(function).value_or(Mesh())) {}

  /// `overwritten` is null for a result that goes to a new array.
  void add(unsigned number, Tensor source, const Tensor *overwritten,
           std::optional<Tensor> rowNumbers) {
    auto rank = static_cast<int64_t>(source.rank());
    Attribute written = function.getResultAttr(number, shardingAttrName);
    parcels.push_back(
        {number, std::move(source), overwritten, std::move(rowNumbers),
         written ? mesh.get(written, rank) : Sharding::replicated(rank)});
  }

  void run(Lowering &lowering) {
    if (parcels.empty())
      return;
    for (auto [at, parcel] : llvm::enumerate(parcels)) {
      groups.insert(at);
      if (!parcel.overwritten)
        continue;
      writers[parcel.overwritten->leaves[0].buffer.get()] = at;
      for (auto [d, size] : llvm::enumerate(parcel.overwritten->sizes))
        if (d > 0 || !parcel.rowNumbers)
          lowering.expectSize(parcel.source, d, size, "the new value");
    }
    for (size_t at = 0; at < parcels.size(); ++at) {
      joinOrStore(at);
      writeShape(emitter, descriptors, parcels[at].number,
                 parcels[at].source.sizes);
    }
    emitter.callRuntime("serrate_await_destinations", {});
    llvm::SaveAndRestore toTheEnd(emitter.isInterruptible, false);
    llvm::MapVector<size_t, SmallVector<ResultParcel *>> together;
    for (auto [at, parcel] : llvm::enumerate(parcels))
      together[groups.getLeaderValue(at)].push_back(&parcel);
    for (ArrayRef<ResultParcel *> group : llvm::make_second_range(together))
      if (group[0]->rowNumbers)
        deliverRows(*group[0]);
      else
        deliver(group);
  }

private:
  struct ResultParcel {
    unsigned number;
    Tensor source;
    const Tensor *overwritten;
    std::optional<Tensor> rowNumbers;
    Sharding sharding;
  };

  /// A result may read an argument that is overwritten only in the same loop,
  /// and only where that writes. Otherwise it is computed beforehand.
  void joinOrStore(size_t at) {
    constexpr size_t maxTogether = 8;
    ResultParcel &parcel = parcels[at];
    llvm::SmallSetVector<size_t, 4> leaders;
    leaders.insert(groups.getLeaderValue(at));
    bool isSafe = true;
    for (const Leaf &leaf : parcel.source.leaves) {
      auto found = writers.find(leaf.buffer.get());
      if (found == writers.end())
        continue;
      const ResultParcel &writer = parcels[found->second];
      const Access &written = writer.overwritten->leaves[0].access;
      isSafe = isSafe && !writer.rowNumbers && !parcel.rowNumbers &&
               writer.sharding == parcel.sharding &&
               writer.overwritten->sizes == parcel.source.sizes &&
               leaf.access.offset == written.offset &&
               llvm::all_of(llvm::seq(parcel.source.rank()), [&](size_t d) {
                 return parcel.source.sizes[d] == 1 ||
                        leaf.access.strides[d] == written.strides[d];
               });
      leaders.insert(groups.getLeaderValue(found->second));
    }
    size_t members = 0;
    for (size_t leader : leaders)
      members += llvm::range_size(groups.members(leader));
    if (!isSafe || members > maxTogether) {
      parcel.source = own(emitter, std::move(parcel.source));
      return;
    }
    for (size_t leader : leaders)
      groups.unionSets(at, leader);
  }

  Tensor findDestination(const ResultParcel &parcel) {
    if (parcel.overwritten)
      return *parcel.overwritten;
    Descriptor fields(parcel.number);
    Indices whole = parcel.source.sizes;
    for (auto [d, split] : llvm::enumerate(parcel.sharding.dims))
      if (!split.isWhole())
        whole[d] = Index::of(emitter.load(
            descriptors, emitter.i64, fields.shape + static_cast<int64_t>(d)));
    Tensor destination =
        Tensor::wrap(emitter, parcel.source.element, whole,
                     emitter.load(descriptors, emitter.pointer, fields.data),
                     Ownership::Borrowed, Place::Host);
    destination.sizes = parcel.source.sizes;
    return destination;
  }

  void deliverRows(const ResultParcel &parcel) {
    const Tensor &table = *parcel.overwritten, &rows = parcel.source;
    auto numberAt = [&](const Index &at) {
      return Index::of(emitter.resize(read(emitter, *parcel.rowNumbers, at)[0],
                                      emitter.i64, true));
    };
    emitter.kernel([&] {
      emitter.loop(rows.sizes[0], [&](const Index &at) {
        Index number = numberAt(at);
        emitter.when(emitter.compare(Predicate::ult, number, table.sizes[0]),
                     [&] {
                       forEach(emitter, ArrayRef(rows.sizes).drop_front(),
                               [&](ArrayRef<Index> column) {
                                 Indices position{at};
                                 llvm::append_range(position, column);
                                 Value entry = read(emitter, rows, position)[0];
                                 position[0] = number;
                                 write(emitter, entry, table, position);
                               });
                     });
      });
    });
  }

  /// Replicas have one destination, so each takes a share of it.
  void deliver(ArrayRef<ResultParcel *> group) {
    SmallVector<Tensor, 4> destinations, sources;
    for (ResultParcel *parcel : group) {
      // After an early write, it is in its place already.
      if (parcel->overwritten && parcel->source.isMemory() &&
          parcel->source.leaves[0].buffer ==
              parcel->overwritten->leaves[0].buffer)
        continue;
      destinations.push_back(findDestination(*parcel));
      sources.push_back(std::move(parcel->source));
    }
    if (sources.empty())
      return;
    SmallVector<Axis> axes = findReplicaAxes(mesh, group[0]->sharding).value();
    if (int64_t replicas = getGroupSize(axes); replicas > 1) {
      Indices sizes = sources[0].sizes;
      const auto *first = llvm::find_if(sizes, [&](const Index &size) {
        return size.constant().value_or(replicas) >= replicas;
      });
      size_t dim = first == sizes.end() ? 0 : first - sizes.begin();
      Index own = emitter.atom(lowerCoordinate(emitter, axes));
      Index begin = divide(emitter, sizes[dim] * own, replicas);
      Index size = emitter.atom(
          divide(emitter, sizes[dim] * (own + 1), replicas) - begin);
      for (Tensor &tensor : llvm::concat<Tensor>(destinations, sources))
        tensor = tensor.slice(dim, begin, size);
    }
    assignTogether(emitter, destinations, sources);
  }

  Emitter &emitter;
  func::FuncOp function;
  Value descriptors;
  Mesh mesh;
  std::vector<ResultParcel> parcels;
  /// By an argument's buffer, the parcel that overwrites it.
  DenseMap<const Buffer *, size_t> writers;
  /// The parcels that share a loop.
  llvm::EquivalenceClasses<size_t> groups;
};

} // namespace

void returnResults(Lowering &lowering, func::FuncOp function,
                   ArrayRef<Tensor> arguments, Items results,
                   Value descriptors) {
  Deliverer deliverer(lowering.emitter, function, descriptors);
  for (auto [number, item] : llvm::enumerate(results)) {
    if (Delivery delivery = Delivery::of(function, number))
      deliverer.add(
          number, std::move(item.tensor),
          delivery.argument ? &arguments[*delivery.argument] : nullptr,
          // They come later, so they are still there.
          delivery.rowNumbers
              ? std::optional(
                    own(lowering.emitter, results[*delivery.rowNumbers].tensor))
              : std::nullopt);
    else
      returnBuffer(lowering.emitter, descriptors, number, std::move(item),
                   function.getResultTypes()[number]);
  }
  deliverer.run(lowering);
}

} // namespace serrate::lowering
