func.func @main(%x: tensor<?x4xf32>, %scales: tensor<?xf32>, %offsets: tensor<3xi64>, %most: index, %bound: index)
    -> tensor<?x4xf32> {
  %width = arith.minsi %most, %bound {serrate.bounded} : index
  %out = serrate.attention "Qd,Kd,Ke,k->Qe" factors(%x, %x) values(%x) reads(%scales) offsets [%offsets] width %width skips {
  ^bb0(%score: f32, %scale: f32):
    %total = serrate.across_keys sum %score : f32
    %weight = arith.mulf %total, %scale : f32
    serrate.weights %weight : f32
  } : (tensor<?x4xf32>, tensor<?x4xf32>, tensor<?x4xf32>, tensor<?xf32>, tensor<3xi64>, index) -> tensor<?x4xf32>
  return %out : tensor<?x4xf32>
}
