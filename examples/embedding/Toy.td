//===- Toy.td - Ops to shard, and two collectives ----------*- tablegen -*-===//

include "mlir/IR/OpBase.td"
include "mlir/Interfaces/LoopLikeInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "serrate/IR/Rule.td"

def Toy_Dialect : Dialect {
  let name = "toy";
  let cppNamespace = "::toy";
}

class Toy_Op<string mnemonic, list<Trait> traits = []>
    : Op<Toy_Dialect, mnemonic, traits> {
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
}

def Toy_GroupNormOp : Toy_Op<"group_norm", [
    Pure, AllTypesMatch<["input", "result"]>,
    DeclareOpInterfaceMethods<Serrate_RuleOpInterface, ["buildLocalForm"]>]> {
  let summary = "Normalizes each of `groups` runs of channels in each row";
  let arguments = (ins 2DTensorOf<[F32]>:$input,
                       ConfinedAttr<I64Attr, [IntPositive]>:$groups);
}

// Upstream's interface is all that Serrate needs to shard a loop and its body.
def Toy_RepeatOp : Op<Toy_Dialect, "repeat", [
    RecursiveMemoryEffects, SingleBlock,
    DeclareOpInterfaceMethods<LoopLikeOpInterface, [
        "getRegionIterArgs", "getYieldedValuesMutable", "getLoopResults",
        "getStaticTripCount"]>]> {
  let summary = "Applies its body to `inits`, `times` times over";
  let arguments = (ins Variadic<AnyStaticShapeTensor>:$inits, I64Attr:$times);
  let results = (outs Variadic<AnyStaticShapeTensor>:$outputs);
  let regions = (region SizedRegion<1>:$body_region);
  let assemblyFormat = [{
    $times `(` $inits `)` $body_region attr-dict `:`
    functional-type($inits, $outputs)
  }];
}

def Toy_YieldOp : Op<Toy_Dialect, "yield", [Pure, Terminator]> {
  let arguments = (ins Variadic<AnyStaticShapeTensor>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

def Toy_AllReduceOp : Toy_Op<"all_reduce"> {
  let arguments = (ins AnyStaticShapeTensor:$input, StrAttr:$combiner,
                       I64ElementsAttr:$replica_groups);
}

def Toy_AllGatherOp : Toy_Op<"all_gather"> {
  let arguments = (ins AnyStaticShapeTensor:$input, I64Attr:$dim,
                       I64ElementsAttr:$replica_groups);
}
