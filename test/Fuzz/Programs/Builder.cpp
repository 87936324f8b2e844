//===- Builder.cpp - Writes a random program, a step at a time ------------===//

#include "Fuzz/Programs/Builder.h"

#include <algorithm>
#include <cmath>

namespace serrate::fuzz {

Text::Text(const Strings &list) {
  for (size_t i = 0; i < list.size(); ++i)
    text += (i > 0 ? ", " : "") + list[i];
}

Text::Text(const Numbers &list) {
  for (size_t i = 0; i < list.size(); ++i)
    text += (i > 0 ? ", " : "") + std::to_string(list[i]);
}

string format(const string &pattern, Texts arguments) {
  string text;
  for (size_t at = 0; at < pattern.size(); ++at) {
    if (pattern[at] == '$' && std::isdigit(pattern[at + 1]))
      text += arguments.begin()[pattern[++at] - '0'].text;
    else
      text += pattern[at];
  }
  return text;
}

string typeOf(const Shape &shape, const string &element) {
  string type = "tensor<";
  for (Dim dim : shape)
    type += (dim.isDynamic ? "?" : std::to_string(dim.size)) + "x";
  return type + element + ">";
}

string Tensor::type() const { return typeOf(shape, element); }

int64_t volume(const Shape &shape) {
  int64_t product = 1;
  for (Dim dim : shape)
    product *= dim.size;
  return product;
}

Numbers iota(int64_t count) {
  Numbers numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

bool isFloat(const string &element) { return element[0] != 'i'; }

bool isPending(const string &text) {
  return text.find("artial") != string::npos;
}

string literal(int64_t number, const string &element) {
  return std::to_string(element == "i1" ? number & 1 : number) +
         (isFloat(element) ? ".0" : "");
}

string arith(const string &stem, const string &element) {
  if (stem == "max" || stem == "min")
    return "arith." + stem + (isFloat(element) ? "imumf" : "si");
  return "arith." + stem + (isFloat(element) ? "f" : "i");
}

Strings loopNames(const Numbers &loops) {
  Strings names;
  for (int64_t loop : loops)
    names.push_back(format("d$0", {loop}));
  return names;
}

double Combiner::getBound(double term, int64_t count, double initial) const {
  if (name == "sum")
    return term * static_cast<double>(count) + initial;
  return name == "product" ? std::pow(term, count) * initial
                           : std::max(term, initial);
}

/// Up to here, the type holds every whole number.
static double getExactLimit(const string &element) {
  if (element == "f16" || element == "bf16")
    return element == "f16" ? 2048 : 256;
  return isFloat(element) ? 1 << 24 : INFINITY;
}

Builder::Builder(uint64_t seed) : random(seed) {
  // clang-format off
  mesh = oneOf<Numbers>({{2}, {3}, {4}, {5}, {6}, {8}, {2, 2}, {2, 2}, {2, 3},
                         {3, 2}, {4, 2}, {2, 4}, {1, 2}, {3, 1}, {3, 3},
                         {2, 2, 2}, {2, 1, 2}, {2, 3, 2}});
  favouriteSizes = oneOf<Numbers>({{0, 1, 1, 2, 2, 3, 3, 4, 5, 5, 6, 7, 8},
                                   {1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 12, 13},
                                   {2, 3, 5, 7}, {2, 4, 4, 6, 8, 12}});
  // clang-format on
  dynamicPercent = oneOf<int64_t>({0, 0, 0, 25, 25, 90});
  pendingPercent = oneOf<int64_t>({8, 15, 15, 60});
}

int64_t Builder::between(int64_t low, int64_t high) {
  return high <= low ? low
                     : low + static_cast<int64_t>(random() % (high - low + 1));
}

Numbers Builder::shuffled(int64_t count) {
  Numbers numbers = iota(count);
  for (int64_t i = 1; i < count; ++i)
    std::swap(numbers[i], numbers[between(0, i)]);
  return numbers;
}

Numbers Builder::subset(int64_t count) {
  Numbers numbers = shuffled(count);
  numbers.resize(chance(60) ? std::min<int64_t>(count, 1) : between(0, count));
  std::ranges::sort(numbers);
  return numbers;
}

Dim Builder::dim() { return sized(oneOf(favouriteSizes)); }

Shape Builder::shape(int64_t rank) {
  Shape dims(rank);
  for (Dim &each : dims)
    each = dim();
  return dims;
}

string Builder::element() {
  return oneOf<string>({"f32", "f32", "f32", "f32", "f64", "f16", "bf16", "i32",
                        "i32", "i32", "i64", "i64", "i16", "i8", "i1"});
}

Combiner Builder::combiner(const string &element) {
  if (chance(50) && element != "i1")
    return {"sum", arith("add", element)};
  if (isFloat(element))
    return oneOf<Combiner>({{"product", "arith.mulf"},
                            {"max", "arith.maximumf"},
                            {"min", "arith.minimumf"},
                            {"maxnum", "arith.maxnumf"},
                            {"minnum", "arith.minnumf"}});
  return oneOf<Combiner>({{"sum", "arith.addi"},
                          {"product", "arith.muli"},
                          {"max", "arith.maxsi"},
                          {"min", "arith.minsi"},
                          {"umax", "arith.maxui"},
                          {"umin", "arith.minui"},
                          {"and", "arith.andi"},
                          {"or", "arith.ori"},
                          {"xor", "arith.xori"}});
}

Tensor Builder::pick(int64_t minRank, int64_t maxRank) {
  std::vector<Tensor> fitting;
  for (const Tensor &tensor : state.scope.tensors)
    if (tensor.rank() >= minRank && tensor.rank() <= maxRank)
      fitting.push_back(tensor);
  if (!fitting.empty())
    return chance(75) ? fitting.back() : oneOf(fitting);
  Shape dims = shape(
      std::clamp(oneOf<int64_t>({0, 1, 1, 2, 2, 2, 3, 3}), minRank, maxRank));
  return argument(dims, element());
}

Tensor Builder::get(const Shape &shape, const string &element) {
  std::vector<Tensor> fitting;
  for (const Tensor &tensor : state.scope.tensors)
    if (tensor.element == element &&
        std::ranges::equal(tensor.shape, shape, {}, &Dim::size, &Dim::size))
      fitting.push_back(tensor);
  if (!fitting.empty() && chance(50))
    return cast(oneOf(fitting), shape);
  if (chance(88) || volume(shape) == 0 || volume(shape) > 40)
    return argument(shape, element);
  Shape known = shape;
  for (Dim &dim : known)
    dim.isDynamic = false;
  string entries = literal(between(-2, 2), element);
  if (shape.size() == 1) {
    for (int64_t i = 1; i < shape[0].size; ++i)
      entries += ", " + literal(between(-2, 2), element);
    entries = "[" + entries + "]";
  }
  return cast(
      define(known, element, 2, "arith.constant dense<$0> : $T", {entries}),
      shape);
}

Tensor Builder::argument(const Shape &shape, const string &element) {
  int64_t high = getExactLimit(element) < 4096 ? 2 : 9;
  Tensor tensor = indices(shape, element, -high, high);
  state.scope.tensors.insert(state.scope.tensors.begin(), tensor);
  return tensor;
}

Tensor Builder::indices(const Shape &shape, const string &element, int64_t low,
                        int64_t high) {
  std::vector<double> values(require(volume(shape) < 4000) ? volume(shape) : 0);
  for (double &value : values)
    value = static_cast<double>(element == "i1" ? between(0, 1)
                                                : between(low, high));
  return argument(shape, element, values);
}

Tensor Builder::argument(const Shape &shape, const string &element,
                         const std::vector<double> &values,
                         const string &rows) {
  Tensor tensor{format("%arg$0", {std::ssize(state.arguments)}), shape,
                element};
  string attributes = annotation(tensor, true);
  for (double value : values)
    tensor.bound = std::max(tensor.bound, std::abs(value));
  // A run hands out pending sums as terms such as 2x and -x.
  if (isPending(attributes))
    tensor.bound *= 3;
  if (!rows.empty())
    attributes = attributes.empty() ? " {" + rows + "}"
                                    : " {" + rows + ", " + attributes.substr(2);
  state.arguments.push_back(tensor.name + ": " + tensor.type() + attributes);
  Input &input = state.program.inputs.emplace_back(Input{element, {}, values});
  for (Dim dim : shape)
    input.shape.push_back(dim.size);
  return tensor;
}

Tensor Builder::argumentByRows(const Shape &shape, const string &element,
                               const std::vector<double> &values) {
  Tensor tensor = argument(shape, element, values);
  Strings splits(shape.size(), "{}");
  splits[0] = "{x}";
  state.arguments.back() =
      format("$0: $1 {serrate.sharding = #serrate.sharding<@mesh, [$2]>}",
             {tensor, tensor.type(), splits});
  return tensor;
}

string Builder::constant(int64_t number, const string &element) {
  return value("arith.constant $0 : $1", {literal(number, element), element});
}

string Builder::unknown(int64_t number, const string &element) {
  string name = format("%arg$0", {std::ssize(state.arguments)});
  state.arguments.push_back(name + ": " + element);
  state.program.inputs.push_back(
      {element,
       {},
       {static_cast<double>(element == "i1" ? number & 1 : number)}});
  return name;
}

string Builder::scalar(int64_t number, const string &element) {
  return chance(70) ? constant(number, element) : unknown(number, element);
}

string Builder::sizeValue(Dim dim) {
  if (!dim.isDynamic || chance(15))
    return constant(dim.size);
  const std::vector<Tensor> &tensors = state.scope.tensors;
  for (size_t i = chance(90) ? tensors.size() : 0; i-- > 0;)
    for (int64_t position : shuffled(tensors[i].rank()))
      if (tensors[i].shape[position].size == dim.size)
        return value("tensor.dim $0, $1 : $2",
                     {tensors[i], constant(position), tensors[i].type()});
  return unknown(dim.size);
}

string Builder::size(Dim dim) {
  return dim.isDynamic ? sizeValue(dim) : std::to_string(dim.size);
}

Strings Builder::sizes(const Shape &shape) {
  Strings all;
  for (Dim dim : shape)
    all.push_back(size(dim));
  return all;
}

Strings Builder::dynamicSizes(const Shape &shape) {
  Strings all = sizes(shape);
  std::erase_if(all, [](const string &size) { return size[0] != '%'; });
  return all;
}

string Builder::newName() { return format("%v$0", {nextName++}); }

void Builder::write(const string &pattern, Texts arguments) {
  state.body += "  " + format(pattern, arguments) + "\n";
}

string Builder::value(const string &pattern, Texts arguments) {
  string name = newName();
  write(name + " = " + pattern, arguments);
  return name;
}

Tensor Builder::define(const Shape &shape, const string &element, double bound,
                       const string &pattern, Texts arguments) {
  require(!(bound > getExactLimit(element)) && volume(shape) < 4000 &&
          shape.size() <= 5);
  string text = format(pattern, arguments);
  for (size_t at = 0; (at = text.find("$T")) != string::npos;)
    text.replace(at, 2, typeOf(shape, element));
  return {value(text), shape, element, std::max(bound, 1.0)};
}

Tensor Builder::empty(const Shape &shape, const string &element) {
  return define(shape, element, 1, "tensor.empty($0) : $T",
                {dynamicSizes(shape)});
}

Tensor Builder::fill(const Shape &shape, const string &element,
                     int64_t number) {
  return define(shape, element, std::abs(static_cast<double>(number)),
                "linalg.fill ins($0 : $1) outs($2 : $T) -> $T",
                {constant(number, element), element, empty(shape, element)});
}

Tensor Builder::cast(const Tensor &tensor, const Shape &shape) {
  if (shape == tensor.shape)
    return tensor;
  return define(shape, tensor.element, tensor.bound,
                "tensor.cast $0 : $1 to $T", {tensor, tensor.type()});
}

Tensor Builder::constrain(const Tensor &tensor) {
  return define(
      tensor.shape, tensor.element, tensor.bound, "serrate.$0 $1 : $T to $2",
      {chance(85) ? "constrain" : "reshard", tensor, sharding(tensor, false)});
}

Tensor Builder::generic(const std::vector<Operand> &inputs,
                        const std::vector<Operand> &outputs,
                        const string &iterators, double bound,
                        const string &body) {
  Strings maps, kinds, scalars, lists, types;
  for (char iterator : iterators)
    kinds.emplace_back(iterator == 'p' ? "\"parallel\"" : "\"reduction\"");
  for (const std::vector<Operand> *operands : {&inputs, &outputs}) {
    Strings names;
    types.clear();
    for (const auto &[tensor, map] : *operands) {
      maps.push_back(format("affine_map<($0) -> ($1)>",
                            {loopNames(iota(std::ssize(kinds))), map}));
      scalars.push_back(
          format("%a$0: $1", {std::ssize(scalars), tensor.element}));
      names.push_back(tensor.name);
      types.push_back(tensor.type());
    }
    lists.push_back(
        names.empty()
            ? ""
            : format("$0($1 : $2)",
                     {operands == &inputs ? "ins" : "outs", names, types}));
  }
  Tensor result = outputs[0].tensor;
  require(!(bound > getExactLimit(result.element)));
  result.bound = std::max(bound, 1.0);
  result.name = newName();
  write("$0:$1 = linalg.generic {indexing_maps = [$2], iterator_types = [$3]} "
        "$4 $5 {\n  ^bb0($6):\n$7\n  } -> ($8)",
        {result, std::ssize(outputs), maps, kinds, lists[0], lists[1], scalars,
         body, types});
  result.name += "#0";
  return result;
}

void Builder::publish(const Tensor &tensor) {
  state.scope.tensors.push_back(annotateAgain(tensor));
}

void Builder::publishLast(const Tensor &tensor) {
  require(state.scope.depth == 0);
  state.last.push_back(tensor);
}

} // namespace serrate::fuzz
