// Each part of the estimate, on hardware whose figures make the sums easy.
// REQUIRES: runtime
// DEFINE: %{plan} = serrate plan %s --hardware %S/Inputs/round.json --entry

module attributes {serrate.stage = "partitioned"} {
  serrate.mesh @mesh <outer = 3, inner = 4>

  // Two million flops take longer than their 120,000 bytes, which are more than the memory.
  // RUN: %{plan} arithmetic | FileCheck %s --check-prefix=ARITHMETIC
  // ARITHMETIC: Estimated time on round numbers: 2.0 s (2.0 s computing, 0.0 s communicating)
  // ARITHMETIC-NEXT: The peak is more than the 100,000 bytes that a device has on round numbers.
  func.func @arithmetic(%a: tensor<100x100xf32>, %b: tensor<100x100xf32>, %c: tensor<100x100xf32>) -> tensor<100x100xf32> {
    %empty = tensor.empty() : tensor<100x100xf32>
    %0 = linalg.matmul ins(%a, %b : tensor<100x100xf32>, tensor<100x100xf32>)
                       outs(%empty : tensor<100x100xf32>) -> tensor<100x100xf32>
    return %0 : tensor<100x100xf32>
  }

  // RUN: %{plan} narrow | FileCheck %s --check-prefix=NARROW
  // NARROW: Estimated time on round numbers: 500.{{[0-9]}} ms
  func.func @narrow(%a: tensor<100x100xbf16>, %b: tensor<100x100xbf16>) -> tensor<100x100xf32> {
    %empty = tensor.empty() : tensor<100x100xf32>
    %0 = linalg.matmul ins(%a, %b : tensor<100x100xbf16>, tensor<100x100xbf16>)
                       outs(%empty : tensor<100x100xf32>) -> tensor<100x100xf32>
    return %0 : tensor<100x100xf32>
  }

  // Fused ops read 4,000 bytes once, and write 4,000.
  // RUN: %{plan} fused | FileCheck %s --check-prefix=FUSED
  // FUSED: Estimated time on round numbers: 8.0 ms (8.0 ms computing
  // FUSED-NOT: The peak is more
  func.func @fused(%x: tensor<1000xf32>) -> tensor<1000xf32> {
    %0 = arith.negf %x : tensor<1000xf32>
    %1 = math.exp %0 : tensor<1000xf32>
    %2 = arith.addf %1, %x : tensor<1000xf32>
    return %2 : tensor<1000xf32>
  }

  // Each of 50 trips takes a launch's overhead.
  // RUN: %{plan} launches | FileCheck %s --check-prefix=LAUNCHES
  // LAUNCHES: Estimated time on round numbers: 5{{[01]}}.0 ms
  func.func @launches(%x: tensor<4xf32>) -> tensor<4xf32> {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c50 = arith.constant 50 : index
    %0 = scf.for %i = %c0 to %c50 step %c1 iter_args(%y = %x) -> tensor<4xf32> {
      %next = math.exp %y : tensor<4xf32>
      scf.yield %next : tensor<4xf32>
    }
    return %0 : tensor<4xf32>
  }

  // The minor axis lies on the fast level: 0.01 + 6,000 / 1e5. The other does not: 1 + 8,000 / 1e3.
  // RUN: %{plan} levels --json | FileCheck %s --check-prefix=LEVELS
  // LEVELS: "axes":["inner"],{{.*}}"expected_bytes_sent":6000,"seconds":0.0{{7|69999}}
  // LEVELS-SAME: "axes":["outer"],{{.*}}"expected_bytes_sent":8000,"seconds":9}
  // LEVELS-SAME: "communication_seconds":9.07
  func.func @levels(%x: tensor<250xf32>, %y: tensor<1000xf32>) -> (tensor<3000xf32>, tensor<1000xf32>) {
    %0 = serrate.all_reduce sum %y on @mesh {inner} : tensor<1000xf32>
    %1 = serrate.all_gather %y on @mesh {outer} dim 0 : tensor<1000xf32> -> tensor<3000xf32>
    return %1, %0 : tensor<3000xf32>, tensor<1000xf32>
  }

  // A third of 16 bytes is no whole number, in the plan or in a run.
  // RUN: %{plan} thirds --json | FileCheck %s --check-prefix=THIRDS
  // RUN: serrate run %s --entry thirds --json | FileCheck %s --check-prefix=THIRDS
  // THIRDS: "bytes_sent":{{ ?}}5,
  func.func @thirds(%x: tensor<f32>) -> tensor<f32> {
    %0 = serrate.all_reduce sum %x on @mesh {outer} : tensor<f32>
    return %0 : tensor<f32>
  }

  // Four devices take turns, which lasts four times as long as one turn.
  // RUN: %{plan} turns | FileCheck %s --check-prefix=TURNS
  // TURNS: Estimated time on round numbers: {{32|40}}.0 ms
  func.func @turns(%x: tensor<1000xf32>) -> tensor<1000xf32> {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c4 = arith.constant 4 : index
    %own = serrate.coordinate on @mesh {inner}
    %0 = scf.for %i = %c0 to %c4 step %c1 iter_args(%y = %x) -> tensor<1000xf32> {
      %mine = arith.cmpi eq, %i, %own : index
      %next = scf.if %mine -> tensor<1000xf32> {
        %1 = math.exp %y : tensor<1000xf32>
        scf.yield %1 : tensor<1000xf32>
      } else {
        scf.yield %y : tensor<1000xf32>
      }
      scf.yield %next : tensor<1000xf32>
    }
    return %0 : tensor<1000xf32>
  }

  // RUN: %{plan} any_size --json | FileCheck %s --check-prefix=UNKNOWN
  // RUN: %{plan} any_trips --json | FileCheck %s --check-prefix=UNKNOWN
  // RUN: %{plan} any_trips | FileCheck %s --check-prefix=UNKNOWN-TEXT
  // UNKNOWN: "seconds":null,"compute_seconds":null,"communication_seconds":0,
  // UNKNOWN-TEXT: Estimated time on round numbers: depends on the inputs
  func.func @any_size(%x: tensor<?xf32>) -> tensor<?xf32> {
    %0 = math.exp %x : tensor<?xf32>
    return %0 : tensor<?xf32>
  }
  func.func @any_trips(%x: tensor<4xf32>, %n: index) -> tensor<4xf32> {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %0 = scf.for %i = %c0 to %n step %c1 iter_args(%y = %x) -> tensor<4xf32> {
      %next = math.exp %y : tensor<4xf32>
      scf.yield %next : tensor<4xf32>
    }
    return %0 : tensor<4xf32>
  }
}
