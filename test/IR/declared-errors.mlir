// RUN: serrate-opt %s --split-input-file --verify-diagnostics --allow-unregistered-dialect

// expected-error @+1 {{in serrate.rule: expected a string}}
func.func private @f(tensor<4xf32>) attributes {serrate.rule = 3}

// -----
// expected-error @+1 {{or '->' at character 2 of "i=>i"}}
func.func private @f(tensor<4xf32>) -> tensor<4xf32> attributes {serrate.rule = "i=>i"}

// -----
// expected-error @+1 {{expected a letter or ')' at character 4}}
func.func private @f(tensor<4xf32>) -> tensor<4xf32> attributes {serrate.rule = "(ij->i"}

// -----
func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{the rule has 2 operands, but there is 1}}
  "my.op"(%x) {serrate.rule = "i,i->i"} : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----
// expected-error @+1 {{the rule gives result 0 2 dimensions, but its type is 'tensor<4xf32>'}}
func.func private @f(tensor<4xf32>) -> tensor<4xf32> attributes {serrate.rule = "i->ij"}

// -----
// expected-error @+1 {{'i' is 4, but in result 0 it is 6}}
func.func private @f(tensor<4xf32>) -> tensor<6xf32> attributes {serrate.rule = "i->i"}

// -----
// expected-error @+1 {{is unknown; give one, as in "; h=8"}}
func.func private @f(tensor<12xf32>) -> tensor<12xf32> attributes {serrate.rule = "(hd)->(hd)"}

// -----
// expected-error @+1 {{don't multiply to the 12 of operand 0}}
func.func private @f(tensor<12xf32>) -> tensor<12xf32> attributes {serrate.rule = "(hd)->(hd); h=5"}

// -----
// expected-error @+1 {{no tensor has the factor 'z'}}
func.func private @f(tensor<4xf32>) -> tensor<4xf32> attributes {serrate.rule = "i->i; whole z"}

// -----
// expected-error @+1 {{the reduction 'xor' is not defined on 'f32'}}
func.func private @f(tensor<4xf32>) -> tensor<f32> attributes {serrate.rule = "i->; xor"}

// -----
// expected-error @+1 {{operand 0 is an initial value}}
func.func private @f(tensor<4xf32>) -> tensor<f32> attributes {serrate.rule = "+i->"}

// -----
// expected-error @+1 {{operand 0 has an unknown rank}}
func.func private @f(tensor<*xf32>) -> tensor<4xf32> attributes {serrate.rule = "...->..."}

// -----
// expected-error @+1 {{unknown collective "allreduce"; there are all_reduce, reduce_scatter}}
module attributes {serrate.target = {collectives = ["allreduce"]}} {}

// -----
// expected-error @+1 {{unknown field "static"}}
module attributes {serrate.target = {static}} {}

// -----
// expected-error @+1 {{no mesh has the axis "y"}}
module attributes {serrate.target = {axis_costs = {y = 2}}} { serrate.mesh @mesh <x = 2> }

// -----
// expected-error @+1 {{the cost of "x" must be a positive number}}
module attributes {serrate.target = {axis_costs = {x = -1.0}}} { serrate.mesh @mesh <x = 2> }

// -----
// expected-error @+1 {{expected a dictionary, on the module}}
func.func private @f() attributes {serrate.target = {}}

// -----
func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{the op has no attribute 'ends'}}
  "my.op"(%x) {serrate.rule = "i->i; ends=i"} : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----
func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{the rule gives 'ends' 1 entries, but it holds 2 integers}}
  "my.op"(%x) {ends = [4, 4], serrate.rule = "i->i; ends=i"} : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----
func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{the 6 in 'end' is not a multiple of 'i', which is 4}}
  "my.op"(%x) {end = 6, serrate.rule = "i->i; end=i"} : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----
func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{the rule has two clauses for 'end'}}
  "my.op"(%x) {end = 4, serrate.rule = "i->i; end=i; end=i"} : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----
func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{the tensors that a region takes, unless their rank is 0}}
  "my.op"(%x) ({ ^bb0(%row: tensor<4xf32>): "my.yield"() : () -> () }) {serrate.rule = "i->i"} : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----
// expected-error @+1 {{expected a number of flops, as in '2mkn' at character 13}}
func.func private @f(tensor<4xf32>) -> tensor<4xf32> attributes {serrate.rule = "i->i; flops i"}

// -----
// expected-error @+1 {{flops are counted in plain letters}}
func.func private @f(tensor<4xf32>) -> tensor<4xf32> attributes {serrate.rule = "i->i; flops 2_"}

// -----
// expected-error @+1 {{flops can't be stated for a linalg op, whose body gives them, or for an op without operands}}
func.func private @f() -> tensor<4xf32> attributes {serrate.rule = "->i; flops 2i"}

// -----
// expected-error @+1 {{no tensor has the factor 'z'}}
func.func private @f(tensor<4xf32>) -> tensor<4xf32> attributes {serrate.rule = "i->i; split z"}

// -----
// expected-error @+1 {{expected a reduction such as 'max', 'whole', 'split', 'shifted', 'flops', a size or an attribute}}
func.func private @f(tensor<4xf32>) -> tensor<4xf32> attributes {serrate.rule = "i->i; halo i"}
