//===- Options.cpp - The options that every entry has ---------------------===//

#include "Pipeline/Options.h"

#include "Cost/Hardware.h"
#include "serrate/Passes.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace serrate {

#define GEN_PASS_DEF_SETOPTIONSPASS
#include "serrate/Passes.h.inc"

static const SharedOption *findOption(StringRef flag) {
  const auto *found =
      llvm::find_if(sharedOptions, [&](const SharedOption &each) {
        return each.flag == flag;
      });
  return found == std::end(sharedOptions) ? nullptr : found;
}

llvm::Expected<std::string> resolveOption(StringRef option) {
  auto [flag, value] = option.split('=');
  const SharedOption *known = findOption(flag);
  if (!known)
    return llvm::createStringError("there is no option '" + flag + "'");
  if (known->valueName.empty() != value.empty())
    return llvm::createStringError(
        "the option '" + flag +
        (value.empty() ? "' needs a value" : "' takes no value"));
  if (flag == "memory-limit") {
    llvm::Expected<double> bytes = parseMemoryLimit(value);
    if (!bytes)
      return bytes.takeError();
    return llvm::formatv("memory-limit={0:F0}", *bytes).str();
  }
  if (flag != "hardware")
    return option.str();
  llvm::Expected<std::string> hardware = Hardware::resolve(value);
  if (!hardware)
    return hardware.takeError();
  return "hardware=" + *hardware;
}

llvm::Error setOptions(ModuleOp module, ArrayRef<std::string> options) {
  Builder builder(module);
  for (StringRef option : options) {
    llvm::Expected<std::string> resolved = resolveOption(option);
    if (!resolved)
      return resolved.takeError();
    auto [flag, value] = StringRef(*resolved).split('=');
    NamedAttrList fields(module->getAttrOfType<DictionaryAttr>(targetAttrName));
    fields.set(findOption(flag)->getField(),
               value.empty() ? Attribute(builder.getUnitAttr())
                             : builder.getStringAttr(value));
    module->setAttr(targetAttrName, fields.getDictionary(module.getContext()));
  }
  return llvm::Error::success();
}

namespace {

struct SetOptionsPass : impl::SetOptionsPassBase<SetOptionsPass> {
  using SetOptionsPassBase::SetOptionsPassBase;

  void runOnOperation() override {
    if (llvm::Error error = setOptions(getOperation(), *values)) {
      emitError(getOperation().getLoc()) << toString(std::move(error));
      signalPassFailure();
    }
  }
};

} // namespace
} // namespace serrate
