//===- Description.cpp - A partitioned module as data ---------------------===//

#include "Description.h"

#include "IR/Locations.h"
#include "serrate/IR/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/AsmState.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/Base64.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace serrate;
namespace json = llvm::json;

/// A program's names and strings need not be UTF-8.
static json::Value toText(StringRef text) {
  return json::isUTF8(text) ? text.str() : json::fixUTF8(text);
}

template <typename Printable>
static json::Value toPrinted(Printable printable) {
  return toText(llvm::formatv("{0}", printable).str());
}

template <typename Range, typename Convert>
static json::Value toList(Range &&range, Convert convert) {
  json::Array list;
  for (auto &&item : range)
    list.push_back(convert(item));
  return list;
}

static json::Value describeSizes(ArrayRef<int64_t> sizes) {
  return toList(sizes, [](int64_t size) {
    return ShapedType::isDynamic(size) ? json::Value(nullptr) : size;
  });
}

static json::Value describeType(Type type) {
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    return json::Array{toPrinted(tensor.getElementType()),
                       describeSizes(tensor.getShape())};
  return json::Array{toPrinted(type), nullptr};
}

static json::Value describeExpression(AffineExpr expression) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expression))
    return json::Array{"constant", constant.getValue()};
  if (auto dim = dyn_cast<AffineDimExpr>(expression))
    return json::Array{"dim", dim.getPosition()};
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expression))
    return json::Array{"symbol", symbol.getPosition()};
  static constexpr std::array names{"add", "mul", "mod", "floordiv", "ceildiv"};
  static_assert(names.size() - 1 ==
                static_cast<size_t>(AffineExprKind::LAST_AFFINE_BINARY_OP));
  auto binary = cast<AffineBinaryOpExpr>(expression);
  return json::Array{names[static_cast<size_t>(binary.getKind())],
                     describeExpression(binary.getLHS()),
                     describeExpression(binary.getRHS())};
}

static json::Value describeMap(AffineMap map) {
  return json::Object{
      {"dims", map.getNumDims()},
      {"results", toList(map.getResults(), describeExpression)}};
}

static json::Value describeAxis(Axis axis) {
  return json::Array{axis.meshAxis, axis.stride, axis.size};
}

static json::Object describeSplit(const Split &split) {
  return json::Object{
      {"axes", toList(split.axes, describeAxis)},
      {"rows", split.rows ? toText(split.rows.getValue()) : nullptr},
      {"fenceposts", split.fenceposts},
      {"owners", json::Array(split.owners)}};
}

/// One element stands for all that are equal. A bool takes a byte.
static json::Value describeElements(DenseElementsAttr elements) {
  if (!elements.getElementType().isInteger(1))
    return llvm::encodeBase64(elements.getRawData());
  auto bits = elements.getValues<bool>();
  return llvm::encodeBase64(std::vector<char>(
      bits.begin(), elements.isSplat() ? std::next(bits.begin()) : bits.end()));
}

namespace {

class Describer {
public:
  explicit Describer(Mesh mesh) : mesh(std::move(mesh)) {}

  void write(func::FuncOp entry, llvm::raw_ostream &os) {
    json::OStream out(os);
    out.object([&] {
      out.attribute("axis_names",
                    toList(mesh.getAxisNames(), [](StringAttr name) {
                      return toText(name.getValue());
                    }));
      out.attribute("axis_sizes", describeSizes(mesh.getAxisSizes()));
      out.attribute("entry", toText(entry.getSymName()));
      out.attribute("arguments",
                    toList(entry.getArguments(), [&](BlockArgument given) {
                      json::Object port =
                          describe(entry.getArgAttrDict(given.getArgNumber()));
                      port["name"] = toText(nameOf(given.getLoc()));
                      return port;
                    }));
      out.attribute("results",
                    toList(llvm::seq(entry.getNumResults()), [&](unsigned at) {
                      return describe(entry.getResultAttrDict(at));
                    }));
      out.attributeArray("functions", [&] {
        for (auto function :
             entry->getParentOfType<ModuleOp>().getOps<func::FuncOp>())
          write(function.getOperation(), out);
      });
      out.attribute("types", std::move(types));
    });
  }

private:
  json::Value number(Value value) {
    auto [entry, isNew] = numbers.try_emplace(value, std::ssize(types));
    if (isNew)
      types.push_back(describeType(value.getType()));
    return entry->second;
  }

  json::Value number(ValueRange values) {
    return toList(values, [&](Value value) { return number(value); });
  }

  json::Value describe(OpFoldResult size) {
    if (auto value = dyn_cast<Value>(size))
      return json::Object{{"value", number(value)}};
    return describe(cast<Attribute>(size));
  }

  json::Value describe(const DimCut &cut) {
    json::Object described = describeSplit(cut.split);
    if (cut.counts)
      described["counts"] = number(cut.counts);
    if (const std::optional<Window> &window = cut.window)
      described["window"] =
          json::Array{describe(window->rows), describe(window->scale),
                      describe(window->offset), describe(window->halo),
                      describe(window->divisor)};
    return described;
  }

  json::Value describe(ShardingAttr attribute) {
    Sharding sharding = mesh.get(attribute, std::ssize(attribute.getDims()));
    return json::Object{{"splits", toList(sharding.dims, describeSplit)},
                        {"partial", toList(sharding.partial, describeAxis)},
                        {"combiner", stringifyCombiner(sharding.combiner)},
                        {"is_local", sharding.local}};
  }

  json::Object describe(DictionaryAttr attributes) {
    json::Object described;
    if (attributes)
      for (NamedAttribute entry : attributes)
        if (json::isUTF8(entry.getName()))
          described[entry.getName().str()] = describe(entry.getValue());
    return described;
  }

  json::Value describe(Attribute attribute) {
    auto each = [&](Attribute item) { return describe(item); };
    return TypeSwitch<Attribute, json::Value>(attribute)
        .Case([](BoolAttr flag) { return flag.getValue(); })
        .Case([](IntegerAttr integer) {
          return integer.getValue().sextOrTrunc(64).getSExtValue();
        })
        // JSON has no infinities.
        .Case([](FloatAttr real) {
          return json::Object{
              {"bits", llvm::bit_cast<int64_t>(real.getValueAsDouble())}};
        })
        .Case([](StringAttr text) { return toText(text.getValue()); })
        .Case([](FlatSymbolRefAttr name) { return toText(name.getValue()); })
        .Case([](TypeAttr type) { return describeType(type.getValue()); })
        .Case([&](ArrayAttr list) { return toList(list, each); })
        .Case([](DenseI64ArrayAttr list) { return describeSizes(list); })
        .Case([](DenseI32ArrayAttr list) {
          return json::Array(list.asArrayRef());
        })
        .Case([](AffineMapAttr map) { return describeMap(map.getValue()); })
        .Case(describeElements)
        .Case([](DenseResourceElementsAttr resource) -> json::Value {
          const AsmResourceBlob *blob = resource.getRawHandle().getBlob();
          return blob ? json::Value(llvm::encodeBase64(blob->getData()))
                      : nullptr;
        })
        .Case([&](AxisAttr axis) {
          auto list = ArrayAttr::get(axis.getContext(), axis);
          return describeAxis(mesh.get(list).front());
        })
        .Case([&](ShardingAttr sharding) { return describe(sharding); })
        .Default([](Attribute) { return nullptr; });
  }

  /// Adds what only an op's own methods can tell.
  json::Object describeAttributes(Operation *op) {
    json::Object described = describe(op->getAttrDictionary());
    auto each = [&](const auto &item) { return describe(item); };
    TypeSwitch<Operation *>(op)
        .Case<AllReduceOp, ReduceScatterOp, ScatterOp, ScanOp, AcrossKeysOp>(
            [&](auto user) {
              described["combiner"] = stringifyEnum(user.getCombiner());
            })
        .Case<CumsumOp, SegmentReduceOp>([&](auto user) {
          described["kind"] = stringifyEnum(user.getKind());
        })
        .Case<arith::CmpIOp, arith::CmpFOp>([&](auto user) {
          described["predicate"] = stringifyEnum(user.getPredicate());
        });
    if (auto loops = dyn_cast<linalg::LinalgOp>(op)) {
      described["indexing_maps"] =
          toList(loops.getIndexingMapsArray(), describeMap);
      SmallVector<unsigned> reduced;
      loops.getReductionDims(reduced);
      described["reduced"] = json::Array(reduced);
    } else if (auto range = dyn_cast<ShardRangeOp>(op)) {
      described["cut"] = describe(range.getCut());
    } else if (auto exchange = dyn_cast<ExchangeOp>(op)) {
      described["shape"] = toList(exchange.getMixedShape(), each);
      described["from"] = toList(exchange.getFrom(), each);
      described["to"] = toList(exchange.getTo(), each);
    }
    return described;
  }

  void write(Operation *op, json::OStream &out) {
    out.object([&] {
      Location location = op->getLoc();
      out.attribute("name", toText(op->getName().getStringRef()));
      out.attribute("operands", number(op->getOperands()));
      out.attribute("results", number(op->getResults()));
      out.attribute("attributes", describeAttributes(op));
      out.attribute("source", json::Array{toText(placeOf(location)),
                                          toText(nameOf(location)),
                                          toText(userOpOf(location)),
                                          toText(noteOf(location, "phase"))});
      out.attributeArray("blocks", [&] {
        for (Region &region : op->getRegions())
          for (Block &block : region)
            write(block, out);
      });
    });
  }

  void write(Block &block, json::OStream &out) {
    out.object([&] {
      out.attribute("arguments", number(block.getArguments()));
      out.attributeArray("ops", [&] {
        for (Operation &op : block)
          write(&op, out);
      });
    });
  }

  Mesh mesh;
  llvm::DenseMap<Value, int64_t> numbers;
  /// Those of the values, by their numbers.
  json::Array types;
};

} // namespace

LogicalResult python::writeDescription(func::FuncOp entry,
                                       llvm::raw_ostream &os) {
  FailureOr<Mesh> mesh = Mesh::of(entry);
  if (failed(mesh))
    return failure();
  Describer(*mesh).write(entry, os);
  return success();
}
