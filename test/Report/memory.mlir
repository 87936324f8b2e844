// RUN: split-file %s %t

// The argument is 100 bytes, and each gathered copy 400. The first dies before the second is made.
// RUN: serrate plan %t/in-turn.mlir | FileCheck %s --check-prefix=IN-TURN
// IN-TURN: peak bytes 500{{$}}

//--- in-turn.mlir
module attributes {serrate.stage = "partitioned"} {
  serrate.mesh @mesh <x = 4>
  func.func @main(%a: tensor<100xi8>) -> tensor<400xi8> {
    %0 = serrate.all_gather %a on @mesh {x} dim 0 : tensor<100xi8> -> tensor<400xi8>
    %1 = serrate.all_gather %a on @mesh {x} dim 0 : tensor<100xi8> -> tensor<400xi8>
    return %1 : tensor<400xi8>
  }
}

// A reshape adds nothing, but keeps its source alive.
// RUN: serrate plan %t/together.mlir | FileCheck %s --check-prefix=TOGETHER
// TOGETHER: peak bytes 900{{$}}

//--- together.mlir
module attributes {serrate.stage = "partitioned"} {
  serrate.mesh @mesh <x = 4>
  func.func @main(%a: tensor<100xi8>) -> (tensor<4x100xi8>, tensor<400xi8>) {
    %0 = serrate.all_gather %a on @mesh {x} dim 0 : tensor<100xi8> -> tensor<400xi8>
    %view = tensor.expand_shape %0 [[0, 1]] output_shape [4, 100]
        : tensor<400xi8> into tensor<4x100xi8>
    %1 = serrate.all_gather %a on @mesh {x} dim 0 : tensor<100xi8> -> tensor<400xi8>
    return %view, %1 : tensor<4x100xi8>, tensor<400xi8>
  }
}

// The empty tensor, the fill and the splat are free, and the loop updates one buffer in place.
// RUN: serrate plan %t/free.mlir | FileCheck %s --check-prefix=FREE
// FREE: peak bytes 200{{$}}

//--- free.mlir
module attributes {serrate.stage = "partitioned"} {
  func.func @main(%a: tensor<100xi8>, %n: index, %zero: i8) -> tensor<100xi8> {
    %c1 = arith.constant 1 : index
    %ones = arith.constant dense<1> : tensor<100xi8>
    %empty = tensor.empty() : tensor<100xi8>
    %zeros = linalg.fill ins(%zero : i8) outs(%empty : tensor<100xi8>) -> tensor<100xi8>
    %start = linalg.add ins(%a, %ones : tensor<100xi8>, tensor<100xi8>)
                        outs(%zeros : tensor<100xi8>) -> tensor<100xi8>
    %end = scf.for %i = %c1 to %n step %c1 iter_args(%x = %start) -> tensor<100xi8> {
      %next = linalg.add ins(%a, %ones : tensor<100xi8>, tensor<100xi8>)
                         outs(%x : tensor<100xi8>) -> tensor<100xi8>
      scf.yield %next : tensor<100xi8>
    }
    return %end : tensor<100xi8>
  }
}
