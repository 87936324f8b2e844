serrate_tablegen(IR/Attributes.td
  IR/Dialect.h.inc -gen-dialect-decls
  IR/Dialect.cpp.inc -gen-dialect-defs
  IR/Enums.h.inc -gen-enum-decls
  IR/Enums.cpp.inc -gen-enum-defs
  IR/Attributes.h.inc -gen-attrdef-decls
  IR/Attributes.cpp.inc -gen-attrdef-defs)
serrate_tablegen(IR/Ops.td
  IR/Ops.h.inc -gen-op-decls
  IR/Ops.cpp.inc -gen-op-defs)
serrate_tablegen(IR/DeviceOps.td
  IR/OpInterfaces.h.inc -gen-op-interface-decls
  IR/OpInterfaces.cpp.inc -gen-op-interface-defs)
serrate_tablegen(IR/Rule.td
  IR/Rule.h.inc -gen-op-interface-decls
  IR/Rule.cpp.inc -gen-op-interface-defs)
serrate_tablegen(Passes.td Passes.h.inc "-gen-pass-decls -name Stage")
serrate_tablegen(Lowering/Passes.td
  Lowering/Passes.h.inc "-gen-pass-decls -name SerrateLowering")
