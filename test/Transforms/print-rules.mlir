// RUN: serrate-opt %s --serrate-print-rules --allow-unregistered-dialect | serrate-opt --allow-unregistered-dialect | FileCheck %s

// What is printed is read back, and changes no plan.
// DEFINE: %{program} =
// DEFINE: %{same} = serrate-opt %S/../Corpus/Inputs/%{program}.mlir --serrate-spmd > %t \
// DEFINE:   && serrate-opt %S/../Corpus/Inputs/%{program}.mlir --serrate-print-rules --mlir-print-debuginfo \
// DEFINE:        | serrate-opt --serrate-spmd | diff - %t \
// DEFINE:   && serrate-opt %S/../Corpus/Inputs/%{program}.mlir --serrate-normalize --serrate-infer-shapes --serrate-print-rules \
// DEFINE:        --serrate-propagate --serrate-partition | diff - %t
// REDEFINE: %{program} = spatial_unet
// RUN: %{same}
// REDEFINE: %{program} = hstu_layer
// RUN: %{same}
// REDEFINE: %{program} = graph_network
// RUN: %{same}

!M = tensor<4x4xf32>
!V = tensor<4xf32>

// CHECK-LABEL: @sayable
func.func @sayable(%m: !M, %v: !V, %b: tensor<2x4x4xf32>, %ids: tensor<4xi32>, %s: f32) {
  // CHECK: linalg.matmul {serrate.rule = "mk,kn->mn"}
  %0 = linalg.matmul ins(%m, %m : !M, !M) outs(%m : !M) -> !M
  // CHECK: linalg.batch_matmul {serrate.rule = "bmk,bkn->bmn"}
  %1 = linalg.batch_matmul ins(%b, %b : tensor<2x4x4xf32>, tensor<2x4x4xf32>) outs(%b : tensor<2x4x4xf32>) -> tensor<2x4x4xf32>
  // CHECK: linalg.add {serrate.rule = "ij,ij->ij"}
  %2 = linalg.add ins(%m, %m : !M, !M) outs(%m : !M) -> !M
  // CHECK: serrate.rule = "ij->i; max"
  %3 = linalg.reduce { arith.maximumf } ins(%m : !M) outs(%v : !V) dimensions = [1]
  // CHECK: serrate.rule = "ij->ji"
  %4 = serrate.transpose %m [1, 0] : !M -> !M
  // CHECK: serrate.rule = "ijk->(ij)k; split j"
  %5 = tensor.collapse_shape %b [[0, 1], [2]] : tensor<2x4x4xf32> into tensor<8x4xf32>
  // CHECK: linalg.fill {serrate.rule = "ij->ij"}
  %6 = linalg.fill ins(%s : f32) outs(%m : !M) -> !M
  // CHECK: serrate.rule = "kj,i->ij # route k"
  %7 = serrate.gather %m[%ids] dims [-1, 1] index_dims [0] : !M, tensor<4xi32> -> !M
  // CHECK: serrate.rule = "ii->i; whole i"
  %8 = linalg.generic {indexing_maps = [affine_map<(i) -> (i, i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]} ins(%m : !M) outs(%v : !V) {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  } -> !V
  return
}

// These rules are made without indexing maps, and number their loops as the maps do.
// CHECK-LABEL: @without_maps
func.func @without_maps(%a: tensor<2x3x4xf32>, %b: tensor<3x4x2xf32>, %c: tensor<2x4xf32>) {
  // CHECK: linalg.transpose {{.*}} {serrate.rule = "kij->ijk"}
  %0 = linalg.transpose ins(%a : tensor<2x3x4xf32>) outs(%b : tensor<3x4x2xf32>) permutation = [1, 2, 0]
  // CHECK: linalg.broadcast {{.*}} {serrate.rule = "ik->ijk"}
  %1 = linalg.broadcast ins(%c : tensor<2x4xf32>) outs(%a : tensor<2x3x4xf32>) dimensions = [1]
  return
}

// CHECK-LABEL: @told_in_a_comment
func.func @told_in_a_comment(%m: !M, %offsets: tensor<3xi32>) {
  // CHECK: serrate.rule = "ij->ij; shifted j # carry j"
  %0 = serrate.scan sum %m along 1 : !M
  // CHECK: serrate.rule = "ij->ij'"
  %1 = tensor.extract_slice %m[0, 1] [4, 2] [1, 1] : !M to tensor<4x2xf32>
  // CHECK: serrate.rule = "_j,_->_j # in full: i*j,i|->ij"
  %2 = serrate.segment_reduce sum %m offsets[%offsets] : !M, tensor<3xi32> -> tensor<2x4xf32>
  return
}

// What the first release printed is still taken for the op's own rule.
// CHECK-LABEL: @printed_before
// CHECK: serrate.rule = "ij->ij'"
func.func @printed_before(%m: !M) {
  %0 = tensor.extract_slice %m[0, 1] [4, 2] [1, 1] {serrate.rule = "i_->i_ # in full: ij->ij', shifted j"} : !M to tensor<4x2xf32>
  return
}

// CHECK-LABEL: @left_alone
// CHECK: "my.op"(%arg0) {serrate.rule = "a_->a_"}
// CHECK-NOT: serrate.rule
func.func @left_alone(%m: !M, %which: i1) {
  %0 = "my.op"(%m) {serrate.rule = "a_->a_"} : (!M) -> !M
  %1 = "my.other"(%m) : (!M) -> !M
  %2 = scf.if %which -> !M {
    scf.yield %0 : !M
  } else {
    scf.yield %1 : !M
  }
  return
}
