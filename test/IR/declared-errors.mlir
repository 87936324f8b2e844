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
