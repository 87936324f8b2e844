func.func @main(%offsets: tensor<8xi64> {serrate.offsets, serrate.rows = "j0"}) {
  return
}
