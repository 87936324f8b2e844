//===- Builder.h - Writes a random program, a step at a time ----*- C++ -*-===//
//
// The builder knows the true size of every dimension, dynamic or not, and a
// bound on every float. A step that would round, or that does not suit the
// tensors at hand, is taken back.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_TEST_FUZZ_PROGRAMS_BUILDER_H
#define SERRATE_TEST_FUZZ_PROGRAMS_BUILDER_H

#include "Fuzz/Programs/Generate.h"

#include <map>
#include <numeric>
#include <random>
#include <utility>

namespace serrate::fuzz {

using std::string;
using Strings = std::vector<string>;
using Numbers = std::vector<int64_t>;

struct Dim {
  int64_t size = 0;
  bool isDynamic = false;

  bool operator==(const Dim &) const = default;
};
using Shape = std::vector<Dim>;

struct Tensor {
  string name;
  Shape shape;
  string element;
  /// On the magnitude of a float, and of any device's term of it.
  double bound = 1;

  int64_t rank() const { return std::ssize(shape); }
  string type() const;
};

/// As an argument of `format`, a tensor is its name and a list has commas.
struct Text {
  Text(const char *text) : text(text) {}
  Text(string text) : text(std::move(text)) {}
  Text(int64_t number) : text(std::to_string(number)) {}
  Text(const Tensor &tensor) : text(tensor.name) {}
  Text(const Strings &list);
  Text(const Numbers &list);

  string text;
};
using Texts = std::initializer_list<Text>;

/// Replaces `$0` to `$9`.
string format(const string &pattern, Texts arguments);

string typeOf(const Shape &shape, const string &element);
int64_t volume(const Shape &shape);
Numbers iota(int64_t count);
string axisName(int64_t axis);
bool isFloat(const string &element);
/// Whether some text has an annotation with a pending reduction.
bool isPending(const string &text);
string literal(int64_t number, const string &element);

/// `arith.addf` or `arith.addi`, from "add".
string arith(const string &stem, const string &element);

/// `d0, d2` from 0, 2.
Strings loopNames(const Numbers &loops);

template <typename T>
std::vector<T> select(const std::vector<T> &items, const Numbers &positions) {
  std::vector<T> selected;
  for (int64_t position : positions)
    selected.push_back(items[position]);
  return selected;
}

struct Combiner {
  string name, op;

  /// Of `count` terms and an initial value.
  double getBound(double term, int64_t count, double initial) const;
};

struct Operand {
  Tensor tensor;
  Strings map;
};

class Builder;
using Step = void (*)(Builder &);
using Steps = std::vector<Step>;

class Builder {
public:
  explicit Builder(uint64_t seed);

  /// Both ends are included.
  int64_t between(int64_t low, int64_t high);
  bool chance(int64_t percent) { return between(0, 99) < percent; }
  template <typename T>
  T oneOf(const std::vector<T> &items) {
    return items[between(0, std::ssize(items) - 1)];
  }
  Numbers shuffled(int64_t count);
  Numbers subset(int64_t count);
  Dim dim();
  Dim sized(int64_t size) { return {size, chance(dynamicPercent)}; }
  Shape shape(int64_t rank);
  string element();
  Combiner combiner(const string &element);

  /// Most often the latest tensor.
  Tensor pick(int64_t minRank = 0, int64_t maxRank = 4);
  /// An earlier tensor of these sizes, or a new one.
  Tensor get(const Shape &shape, const string &element);
  Tensor argument(const Shape &shape, const string &element);
  Tensor argument(const Shape &shape, const string &element,
                  const std::vector<double> &values, const string &rows = "");
  /// Its first dimension is split along the first axis.
  Tensor argumentByRows(const Shape &shape, const string &element,
                        const std::vector<double> &values);
  Tensor indices(const Shape &shape, const string &element, int64_t low,
                 int64_t high);

  string constant(int64_t number, const string &element = "index");
  /// A value that the compiler does not know.
  string unknown(int64_t number, const string &element = "index");
  string scalar(int64_t number, const string &element = "index");
  string sizeValue(Dim dim);
  /// A literal if the dimension is static.
  string size(Dim dim);
  Strings sizes(const Shape &shape);
  Strings dynamicSizes(const Shape &shape);

  string newName();
  void write(const string &pattern, Texts arguments = {});
  string value(const string &pattern, Texts arguments = {});
  /// In the pattern, `$T` is the new tensor's type.
  Tensor define(const Shape &shape, const string &element, double bound,
                const string &pattern, Texts arguments = {});
  Tensor empty(const Shape &shape, const string &element);
  Tensor fill(const Shape &shape, const string &element, int64_t number);
  Tensor cast(const Tensor &tensor, const Shape &shape);
  Tensor constrain(const Tensor &tensor);
  /// `iterators` has a p or an r for each loop. The body's arguments are %a0,
  /// %a1 and so on. Returns the first result.
  Tensor generic(const std::vector<Operand> &inputs,
                 const std::vector<Operand> &outputs, const string &iterators,
                 double bound, const string &body);

  /// Offers a tensor to later steps; if none takes it, it is a result.
  void publish(const Tensor &tensor);
  /// For a tensor on which later steps would not be exact.
  void publishLast(const Tensor &tensor);
  /// Unless it holds, the current step will be taken back.
  bool require(bool holds) { return isSound = isSound && holds; }

  /// Empty, or an attribute dictionary. `forArgument` limits the jagged cuts.
  string annotation(const Tensor &tensor, bool forArgument);
  string sharding(const Tensor &tensor, bool forArgument);

  /// The sizes of the axes, which are named from x on.
  const Numbers &getMesh() const { return mesh; }
  bool isManual(int64_t axis) const;

  /// From `only`, if that has any.
  void addSteps(int64_t count, const Steps &only = {});
  Program finish();
  /// Returns only `result`, and leaves no reduction pending in it.
  Program finishWith(const Tensor &result);

  /// A name that `by` may follow, on a dimension with this many entries.
  struct Cut {
    string name;
    int64_t total = 0;
    bool isArgument = false;
  };

  struct Jagged {
    Tensor offsets;
    Numbers entries;
    /// The size of what the offsets index.
    Dim total;
  };

  /// What a region may use, and does not outlive it.
  struct Scope {
    std::vector<Tensor> tensors;
    std::vector<Cut> cuts;
    std::vector<Jagged> rows;
    int64_t depth = 0;
    /// The mesh axes that regions around it have made manual.
    Numbers manualAxes;
  };

  struct State {
    Scope scope;
    std::vector<Tensor> last;
    /// By name, the `serrate.updates` of results.
    std::map<string, string> updates;
    bool balances = false;
    string body, functions;
    Strings arguments;
    Program program;
  } state;
  /// For a program that a random annotation would mostly spoil.
  bool annotatesRarely = false;

private:
  Program assemble(const std::vector<Tensor> &results, bool mayPend);
  Strings shuffledAxes();
  string placements(const Tensor &tensor);
  string split(const Strings &axes, bool mayBeOpen);
  Tensor annotateAgain(const Tensor &tensor);
  string pendingKind(const string &element);

  std::mt19937_64 random;
  Numbers mesh;
  Numbers favouriteSizes;
  int64_t dynamicPercent = 0;
  int64_t pendingPercent = 0;
  int64_t nextName = 0;
  bool isSound = true;
};

/// A step that is listed twice is twice as likely.
Steps getStructuredSteps();
Steps getReshapingSteps();
Steps getIndexingSteps();
Steps getJaggedSteps();
Steps getControlFlowSteps();
Steps getManualSteps();
Steps getSortingSteps();
Steps getTableSteps();

} // namespace serrate::fuzz

#endif // SERRATE_TEST_FUZZ_PROGRAMS_BUILDER_H
