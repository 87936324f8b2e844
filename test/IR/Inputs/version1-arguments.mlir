// What passes write on arguments. Never change this file or its bytecode: users hold such files.
func.func @main(%offsets: tensor<8xi64> {serrate.offsets, serrate.rows = "j0"},
                %lifted: tensor<2xf32> {serrate.value = dense<[1.0, 2.0]> : tensor<2xf32>}) {
  return
}
