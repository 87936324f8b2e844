//===- Model.cpp - Tensors with a letter for each dimension ---------------===//

#include "Fuzz/Programs/Model.h"

namespace serrate::fuzz {

static string unite(string letters, const std::vector<Spelled> &tensors) {
  for (const Spelled &tensor : tensors)
    for (char letter : tensor.letters)
      if (letters.find(letter) == string::npos)
        letters += letter;
  return letters;
}

Shape ModelWriter::shapeOf(const string &letters) const {
  Shape shape;
  for (char letter : letters)
    shape.push_back(sizes.at(letter));
  return shape;
}

Spelled ModelWriter::argument(const string &letters) {
  std::vector<double> values(volume(shapeOf(letters)));
  for (double &value : values)
    value = static_cast<double>(b.between(-64, 64)) / 64;
  return {b.argument(shapeOf(letters), "f64", values), letters};
}

Spelled ModelWriter::compute(const string &letters,
                             const std::vector<Spelled> &inputs,
                             const string &body, const string &element,
                             const string &combiner) {
  string loops = unite(letters, inputs), text;
  auto spell = [&](const Tensor &tensor, const string &own) {
    Numbers positions;
    for (char letter : own)
      positions.push_back(static_cast<int64_t>(loops.find(letter)));
    return Operand{tensor, loopNames(positions)};
  };
  std::vector<Operand> operands;
  operands.reserve(inputs.size());
  for (const Spelled &input : inputs)
    operands.push_back(spell(input.tensor, input.letters));
  for (int64_t loop : iota(std::ssize(loops)))
    if (string name{'%', loops[loop], ' '}; body.find(name) != string::npos)
      text += format("$0_ = linalg.index $1 : index\n"
                     "$0 = arith.index_cast $0_ : index to i64\n",
                     {name.substr(0, 2), loop});
  text += body + "\n";

  Shape shape = shapeOf(letters);
  Tensor start = b.empty(shape, element);
  if (!combiner.empty()) {
    string first = b.value("arith.constant $0 : f64",
                           {combiner == "addf" ? "0.0" : minusInfinity});
    start = b.define(shape, element, 1,
                     "linalg.fill ins($0 : f64) outs($1 : $T) -> $T",
                     {first, start});
    text += format("%total = arith.$0 %a$1, $2 : f64\n",
                   {combiner, std::ssize(inputs), body.empty() ? "%a0" : "%r"});
  }
  text += format("linalg.yield $0 : $1",
                 {combiner.empty() ? "%r" : "%total", element});
  string iterators(letters.size(), 'p');
  iterators.resize(loops.size(), 'r');
  return {b.generic(operands, {spell(start, letters)}, iterators, 1, text),
          letters};
}

Spelled ModelWriter::apply(const string &op, const Spelled &x,
                           const Spelled &y) {
  return compute(unite("", {x, y}), {x, y},
                 format("%r = arith.$0 %a0, %a1 : $1", {op, x.tensor.element}),
                 x.tensor.element);
}

Spelled ModelWriter::multiply(const string &letters, const Spelled &x,
                              const Spelled &y) {
  return compute(letters, {x, y}, "%r = arith.mulf %a0, %a1 : f64", "f64",
                 "addf");
}

Spelled ModelWriter::reduce(const string &letters, const Spelled &x,
                            const string &combiner) {
  return compute(letters, {x}, "", "f64", combiner);
}

Spelled ModelWriter::where(const Spelled &mask, const Spelled &x,
                           const string &number) {
  return compute(unite("", {x, mask}), {mask, x},
                 format("%n = arith.constant $0 : f64\n"
                        "%r = arith.select %a0, %a1, %n : f64",
                        {number}));
}

} // namespace serrate::fuzz
