//===- Storage.cpp - Buffers, and the loops that fill them ----------------===//

#include "Lowering/Core/Tensor.h"

#include "Lowering/Cuda/Kernels.h"
#include "serrate/Runtime/Runtime.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace serrate::lowering {

Buffer::~Buffer() {
  if (ownership == Ownership::Borrowed)
    return;
  if (place == Place::Device)
    emitter.callRuntime("serrate_cuda_free", pointer);
  else
    emitter.callExternal("serrate_free", {}, {emitter.context, pointer});
}

/// Saturates, so that a size beyond all memory can't wrap round to a small one.
static Value byteCount(Emitter &emitter, Type element, ArrayRef<Index> sizes) {
  uint64_t known = elementBytes(element);
  Values unknown;
  for (const Index &size : sizes) {
    if (std::optional<int64_t> number = size.constant())
      known = llvm::SaturatingMultiply<uint64_t>(known, *number);
    else
      unknown.push_back(emitter.value(size));
  }
  Value bytes = emitter.integer(
      emitter.i64, static_cast<int64_t>(std::min<uint64_t>(known, INT64_MAX)));
  for (Value size : unknown)
    bytes = emitter.intrinsic("smul.fix.sat",
                              {bytes, size, emitter.zero(emitter.i32)});
  return bytes;
}

Tensor allocate(Emitter &emitter, Type element, Indices sizes,
                std::optional<Place> wanted) {
  Place place = wanted.value_or(emitter.home);
  for (Index &size : sizes)
    size = emitter.atom(size);
  Value bytes = byteCount(emitter, element, sizes);
  Value pointer;
  if (place == Place::Device) {
    Value slot = emitter.slots(1);
    emitter.callRuntime("serrate_cuda_allocate", {bytes, slot});
    pointer = emitter.load(slot, emitter.pointer, 0);
  } else {
    pointer = emitter.callExternal("serrate_allocate", emitter.pointer,
                                   {emitter.context, bytes});
    Value null = emitter.make<LLVM::ZeroOp>(emitter.pointer);
    emitter.returnUnless(
        emitter.make<LLVM::ICmpOp>(Predicate::ne, pointer, null),
        emitter.integer(emitter.i32, SERRATE_OUT_OF_MEMORY));
  }
  return Tensor::wrap(emitter, element, std::move(sizes), pointer,
                      Ownership::Owned, place);
}

void forEach(Emitter &emitter, ArrayRef<Index> sizes,
             function_ref<void(ArrayRef<Index>)> body) {
  Indices position(sizes.size());
  auto nest = [&](auto &self, size_t d) -> void {
    if (d == sizes.size())
      return body(position);
    emitter.loop(sizes[d], [&](const Index &coordinate) {
      position[d] = coordinate;
      self(self, d + 1);
    });
  };
  nest(nest, 0);
}

Index workOf(ArrayRef<Tensor> tensors) {
  constexpr unsigned maxCost = 256;
  int64_t each = 4;
  for (const Tensor &tensor : tensors)
    each += 4 * std::ssize(tensor.leaves) +
            (tensor.formula ? std::min(tensor.formula->cost, maxCost) : 0);
  return tensors.empty() ? 0 : product(tensors[0].sizes) * each;
}

void shareAmongThreads(Emitter &emitter, ArrayRef<Index> sizes,
                       ArrayRef<size_t> independent, const Index &work,
                       function_ref<void(ArrayRef<Index>, Indices)> body) {
  Indices begins(sizes.size()), part(sizes);
  if (independent.empty())
    return emitter.kernel([&] { body(begins, part); });
  // The outermost dimension that is long enough for many threads.
  constexpr int64_t plenty = 64;
  auto length = [&](size_t d) {
    return std::min(sizes[d].constant().value_or(plenty), plenty);
  };
  size_t shared = *std::ranges::max_element(independent, {}, length);
  emitter.parallelKernel(sizes[shared], work,
                         [&](const Index &begin, const Index &end) {
                           begins[shared] = begin;
                           part[shared] = end - begin;
                           body(begins, part);
                         });
}

void forEachInParallel(Emitter &emitter, ArrayRef<Index> sizes,
                       ArrayRef<size_t> independent, const Index &work,
                       function_ref<void(ArrayRef<Index>)> body) {
  if (emitter.home == Place::Device)
    return forEachOnDevice(emitter, sizes, independent, body);
  auto visitBox = [&](ArrayRef<Index> begins, const Indices &part) {
    forEach(emitter, part, [&](ArrayRef<Index> local) {
      Indices position(local);
      for (auto [coordinate, begin] : llvm::zip_equal(position, begins))
        coordinate = coordinate + begin;
      body(position);
    });
  };
  shareAmongThreads(emitter, sizes, independent, work, visitBox);
}

/// Drops unit dimensions, and merges those that are adjacent in every leaf.
static void simplifyLoops(Tensor &memory, Tensor &source) {
  source.sizes = memory.sizes;
  SmallVector<size_t> kept;
  Indices sizes;
  for (size_t d = 0; d < memory.rank(); ++d) {
    if (memory.sizes[d] == 1)
      continue;
    if (!kept.empty() && memory.canMerge(kept.back(), d) &&
        source.canMerge(kept.back(), d)) {
      kept.back() = d;
      sizes.back() = sizes.back() * memory.sizes[d];
      continue;
    }
    kept.push_back(d);
    sizes.push_back(memory.sizes[d]);
  }
  memory = memory.pick(kept);
  source = source.pick(kept);
  memory.sizes = source.sizes = sizes;
}

/// Whether some leaf runs along an outer dimension and across the last one.
static bool readsTransposed(const Tensor &source) {
  return llvm::any_of(source.leaves, [](const Leaf &leaf) {
    ArrayRef<Index> strides = leaf.access.strides;
    return leaf.buffer && strides.size() > 1 && strides.back() != 0 &&
           strides.back() != 1 && llvm::is_contained(strides, 1);
  });
}

/// Whole strips of the last dimension, counted by a new first dimension.
static Tensor inStrips(const Tensor &tensor, int64_t strips, int64_t width) {
  Indices sizes{strips};
  sizes.append(tensor.sizes);
  sizes.back() = width;
  SmallVector<Access> coordinates;
  for (size_t d = 1; d < sizes.size(); ++d)
    coordinates.push_back(Access::along(sizes.size(), d));
  coordinates.back().strides[0] = width;
  return tensor.view(sizes, coordinates);
}

static void copy(Emitter &emitter, const Tensor &to, const Tensor &from) {
  auto copyOne = [&](ArrayRef<Index> position) {
    write(emitter, read(emitter, from, position)[0], to, position);
  };
  if (to.rank() == 0 && emitter.home == Place::Host)
    return copyOne({});
  // An insertion with a stride of 0 writes one place many times.
  SmallVector<size_t> independent;
  for (auto [d, stride] : llvm::enumerate(to.strides()))
    if (stride != 0)
      independent.push_back(d);
  forEachInParallel(emitter, to.sizes, independent, workOf(from), copyOne);
}

void assign(Emitter &emitter, const Tensor &memory, const Tensor &source) {
  if (llvm::is_contained(memory.sizes, 0))
    return;
  Tensor to = memory, from = source;
  simplifyLoops(to, from);
  llvm::SaveAndRestore there(emitter.home, to.leaves[0].buffer->place);
  if (emitter.home == Place::Device)
    return llvm::is_contained(to.strides(), 0)
               ? copy(emitter, to, from)
               : assignOnDevice(emitter, to, from);
  // A strip of columns keeps a transposed leaf's lines in the cache.
  constexpr int64_t strip = 32;
  if (!readsTransposed(from) || to.sizes.back().constant() <= 2 * strip)
    return copy(emitter, to, from);
  int64_t columns = to.sizes.back().constant().value_or(0);
  copy(emitter, inStrips(to, columns / strip, strip),
       inStrips(from, columns / strip, strip));
  if (int64_t rest = columns % strip)
    copy(emitter, to.slice(to.rank() - 1, columns - rest, rest),
         from.slice(to.rank() - 1, columns - rest, rest));
}

static std::shared_ptr<Buffer> copyToDevice(Emitter &emitter,
                                            const Buffer &source) {
  Value slot = emitter.slots(1), bytes = emitter.value(source.bytes);
  if (source.digest)
    emitter.callRuntime(
        "serrate_cuda_constant",
        {source.pointer, bytes,
         emitter.integer(emitter.i64, static_cast<int64_t>(*source.digest)),
         slot});
  else
    emitter.callRuntime("serrate_cuda_allocate", {bytes, slot});
  Value pointer = emitter.load(slot, emitter.pointer, 0);
  if (!source.digest)
    emitter.callRuntime("serrate_cuda_upload",
                        {pointer, source.pointer, bytes});
  return std::make_shared<Buffer>(
      emitter, pointer, source.digest ? Ownership::Borrowed : Ownership::Owned,
      Place::Device, source.bytes);
}

Tensor upload(Emitter &emitter, Tensor tensor) {
  // Holding the originals keeps their addresses apart.
  SmallVector<std::array<std::shared_ptr<Buffer>, 2>> copies;
  for (Leaf &leaf : tensor.leaves) {
    if (!leaf.buffer || leaf.buffer->place == Place::Device)
      continue;
    auto *known = llvm::find_if(
        copies, [&](const auto &pair) { return pair[0] == leaf.buffer; });
    if (known == copies.end())
      known = &copies.emplace_back(
          std::array{leaf.buffer, copyToDevice(emitter, *leaf.buffer)});
    leaf.buffer = (*known)[1];
  }
  return tensor;
}

static Tensor download(Emitter &emitter, Tensor tensor) {
  Tensor source = contiguous(emitter, std::move(tensor), Place::Device);
  Tensor result = allocate(emitter, source.element, source.sizes, Place::Host);
  emitter.callRuntime("serrate_cuda_copy_to_host",
                      {addressOf(emitter, result), addressOf(emitter, source),
                       byteCount(emitter, source.element, source.sizes)});
  return result;
}

Tensor own(Emitter &emitter, Tensor tensor, std::optional<Place> place) {
  // A parameter dies too late for the order of frees to be the same everywhere.
  Tensor source = std::move(tensor);
  if (place.value_or(emitter.home) == Place::Device)
    source = upload(emitter, std::move(source));
  else if (source.hasLeafIn(Place::Device))
    return download(emitter, std::move(source));
  if (source.isExclusive())
    return source;
  const Leaf *spare = llvm::find_if(source.leaves, [&](const Leaf &leaf) {
    return leaf.canOverwrite(source.sizes) &&
           elementBytes(leaf.element) == elementBytes(source.element);
  });
  Tensor result;
  if (spare == source.leaves.end()) {
    result = allocate(emitter, source.element, source.sizes, place);
  } else {
    Leaf leaf{spare->buffer, source.element, Access::rowMajor(source.sizes)};
    result = {source.element, source.sizes, {leaf}, nullptr};
  }
  assign(emitter, result, source);
  return result;
}

Tensor contiguous(Emitter &emitter, Tensor tensor, std::optional<Place> place) {
  Place wanted = place.value_or(emitter.home);
  if (wanted == Place::Device)
    tensor = upload(emitter, std::move(tensor));
  if (tensor.isContiguous() && tensor.hasLeafIn(wanted))
    return tensor;
  return own(emitter, std::move(tensor), wanted);
}

} // namespace serrate::lowering
