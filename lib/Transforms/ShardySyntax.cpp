//===- ShardySyntax.cpp - Shardy's attributes, read from text -------------===//

#include "Transforms/ShardySyntax.h"

#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace serrate::shardy {
namespace {

/// After the first fault it takes nothing more, so callers check only once.
class ShardyReader {
public:
  ShardyReader(Attribute attr, Location loc) : loc(loc) {
    // If Shardy is registered, its attributes print as the same text.
    if (attr)
      llvm::raw_string_ostream(text) << attr;
    rest = text;
    isWrapped = take("#sdy<");
    if (!isWrapped && !take("#sdy."))
      fail("expected an attribute of Shardy's");
  }

  template <typename Result>
  FailureOr<Result> finish(Result result) {
    if (isWrapped)
      expect(">");
    if (!rest.empty())
      fail("expected its end before '" + rest + "'");
    if (fault.empty())
      return result;
    return emitError(loc) << "can't read "
                          << (text.empty() ? "a missing attribute" : text)
                          << ": " << fault;
  }

  bool take(StringRef token) {
    rest = rest.ltrim();
    return rest.consume_front(token);
  }

  void expect(StringRef token) {
    if (!take(token))
      fail("expected '" + token + "' before '" + rest + "'");
  }

  void readList(StringRef open, StringRef close, function_ref<void()> readOne) {
    expect(open);
    if (take(close))
      return;
    do
      readOne();
    while (take(","));
    expect(close);
  }

  MeshAxes readMesh() {
    MeshAxes axes;
    expect("mesh");
    expect("<");
    readList("[", "]", [&] {
      axes.names.push_back(readString());
      expect("=");
      axes.sizes.push_back(readNumber(1));
    });
    if (take(",")) {
      expect("device_ids");
      expect("=");
      int64_t next = 0;
      readList("[", "]", [&] {
        if (readNumber(0) != next++ || axes.names.empty())
          fail("a mesh has all devices in their order, so it takes no "
               "device_ids");
      });
    }
    expect(">");
    return axes;
  }

  SmallVector<AxisAttr> readAxes() {
    SmallVector<AxisAttr> axes;
    readList("{", "}", [&] { axes.push_back(readAxis()); });
    return axes;
  }

  ShardingAttr readSharding(MeshNamer nameMesh) {
    expect("<");
    StringAttr name = take("@") ? readSymbol() : nullptr;
    MeshAxes axes = name ? MeshAxes() : readMesh();
    expect(",");
    SmallVector<SplitAttr> dims;
    readList("[", "]", [&] { dims.push_back(readSplit()); });
    SmallVector<AxisAttr> replicated, unreduced;
    Combiner combiner = Combiner::Sum;
    bool hasMore = take(",");
    if (hasMore && take("replicated")) {
      expect("=");
      replicated = readAxes();
      hasMore = take(",");
    }
    if (hasMore) {
      expect("unreduced");
      expect("=");
      for (Combiner each : {Combiner::Sum, Combiner::Max, Combiner::Min})
        if (take(stringifyCombiner(each)))
          combiner = each;
      unreduced = readAxes();
    }
    expect(">");
    if (!fault.empty())
      return {};
    return ShardingAttr::get(loc.getContext(), nameMesh(name, axes), dims,
                             combiner, unreduced, {}, replicated);
  }

private:
  void fail(const Twine &message) {
    if (fault.empty())
      fault = message.str();
    rest = "";
  }

  int32_t readNumber(int32_t least) {
    int32_t number = 0;
    rest = rest.ltrim();
    if (StringRef at = rest; rest.consumeInteger(10, number) || number < least)
      fail("expected a number from " + Twine(least) + " to 2^31 before '" + at +
           "'");
    return number;
  }

  /// MLIR prints an unusual byte as a backslash and two hexadecimal digits.
  StringAttr readString() {
    expect("\"");
    std::string bytes;
    while (!rest.empty() && rest.front() != '"') {
      uint8_t byte = 0;
      bool isEscaped = rest.size() > 2 && rest.consume_front("\\");
      bool isHex =
          isEscaped && llvm::tryGetHexFromNibbles(rest[0], rest[1], byte);
      bytes += isHex ? static_cast<char>(byte) : rest.front();
      rest = rest.drop_front(isHex ? 2 : 1);
    }
    expect("\"");
    return StringAttr::get(loc.getContext(), bytes);
  }

  StringAttr readSymbol() {
    if (rest.starts_with("\""))
      return readString();
    StringRef name = rest.take_until(
        [](char next) { return next == ',' || llvm::isSpace(next); });
    rest = rest.drop_front(name.size());
    return StringAttr::get(loc.getContext(), name);
  }

  AxisAttr readAxis() {
    StringAttr name = readString();
    int64_t preSize = 1, size = 0;
    if (take(":")) {
      expect("(");
      preSize = readNumber(1);
      expect(")");
      size = readNumber(2);
    }
    return AxisAttr::get(loc.getContext(), name, preSize, size);
  }

  SplitAttr readSplit() {
    SmallVector<AxisAttr> axes;
    bool isOpen = false;
    readList("{", "}", [&] {
      if (isOpen)
        fail("'?' must come last in a dimension");
      isOpen = take("?");
      if (!isOpen)
        axes.push_back(readAxis());
    });
    bool hasPriority = take("p");
    if (hasPriority && axes.empty() && !isOpen)
      fail("a dimension that is closed and has no axes takes no priority");
    return SplitAttr::get(loc.getContext(), axes, {}, false, isOpen,
                          hasPriority ? readNumber(0) : 0);
  }

  Location loc;
  std::string text, fault;
  StringRef rest;
  bool isWrapped = false;
};

} // namespace

FailureOr<MeshAxes> readMesh(Attribute attr, Location loc) {
  ShardyReader reader(attr, loc);
  return reader.finish(reader.readMesh());
}

FailureOr<SmallVector<ShardingAttr>> readShardings(Attribute attr, Location loc,
                                                   MeshNamer nameMesh) {
  ShardyReader reader(attr, loc);
  SmallVector<ShardingAttr> shardings;
  auto readOne = [&] { shardings.push_back(reader.readSharding(nameMesh)); };
  reader.expect("sharding");
  if (reader.take("_per_value<")) {
    reader.readList("[", "]", readOne);
    reader.expect(">");
  } else {
    readOne();
  }
  return reader.finish(shardings);
}

FailureOr<SmallVector<AxisAttr>> readManualAxes(Attribute attr, Location loc) {
  ShardyReader reader(attr, loc);
  reader.expect("manual_axes");
  return reader.finish(reader.readAxes());
}

} // namespace serrate::shardy
