//===- Attention.cpp - Attention and its gradient, split in any way -------===//

#include "Fuzz/Programs/Model.h"

namespace serrate::fuzz {
namespace {

class AttentionModel : ModelWriter {
public:
  using ModelWriter::ModelWriter;

  Program write() {
    sizes['h'] = b.sized(b.oneOf<int64_t>({1, 2, 3, 4, 6}));
    sizes['q'] = b.sized(b.oneOf<int64_t>({1, 3, 7, 12, 70, 130, 201, 290}));
    sizes['k'] = b.chance(70) ? sizes['q'] : b.sized(b.between(1, 40));
    sizes['d'] = sizes['e'] = {b.between(1, 3)};
    string ofKeys = b.chance(75) ? "hk" : "k";
    operands = {alongSequence("hqd"), alongSequence(ofKeys + "d")};
    Spelled values = alongSequence(ofKeys + "e");
    bool isGradient = b.chance(40),
         hasBias = sizes['q'].size < 100 && b.chance(30);
    Strings results{"hqe"};
    if (isGradient) {
      Spelled incoming = alongSequence("hqd");
      operands.insert(operands.end(), {incoming,
                                       {values.tensor, ofKeys + "d"},
                                       {operands[1].tensor, ofKeys + "e"},
                                       {incoming.tensor, "hqe"}});
      results.push_back(ofKeys + "e");
    } else {
      operands.push_back(values);
    }
    for (string letter : {"q", "k"})
      operands.push_back(
          {b.generic({}, {{b.empty(shapeOf(letter), "index"), {"d0"}}}, "p", 1,
                     "%r = linalg.index 0 : index\nlinalg.yield %r : index"),
           letter});
    if (hasBias)
      operands.push_back(argument(b.oneOf<string>({"qk", "hqk", "k"})));
    if (hasBias && isGradient)
      results.push_back(operands.back().letters);
    writeOp(results, isGradient, hasBias);
    Program program = b.finish();
    program.hasKnownFlops = !hasWindow;
    // Keys pass round a ring only where memory is short.
    if (b.chance(25) && !program.text.starts_with("module"))
      program.text = format(
          "module attributes {serrate.target = {hardware = $0}} {\n$1}\n",
          {describeHardware(), program.text});
    return program;
  }

private:
  Spelled alongSequence(const string &letters) {
    Spelled x = argument(letters);
    if (b.chance(85))
      x.tensor = b.define(x.tensor.shape, "f64", 1,
                          "serrate.constrain $0 : $T to <@mesh, [$1$2, {}]>",
                          {x.tensor, letters.size() == 3 ? "{}, " : "",
                           b.getMesh().size() == 3 ? "{z, x}" : "{x}"});
    return x;
  }

  /// The shards may fit, but hardly with all keys.
  string describeHardware() {
    int64_t bytes = 8 * b.between(2, 12) * sizes['h'].size * sizes['k'].size *
                    sizes['d'].size;
    return format(
        R"("{\"flops\": {\"f32\": 1e9}, \"memory\": {\"size\": $0, \"bandwidth\": 1e9},)"
        R"( \"launch_overhead\": 1, \"network\": [{\"bandwidth\": 1e9, \"latency\": 1}]}")",
        {bytes});
  }

  /// It defines %weight, and for a gradient %slope.
  string writeBody(bool isGradient, bool hasBias) {
    hasWindow = b.chance(15);
    string body = hasBias ? "%logit = arith.addf %score, %bias : f64\n"
                          : "%logit = arith.negf %score : f64\n";
    body += b.chance(70) ? "%seen = arith.cmpi sle, %k, %q : index\n"
                         : "%seen = arith.constant true\n";
    // The first key is always seen, so that no query is without one.
    body += hasWindow ? R"(%far = arith.constant 5 : index
        %first = arith.constant 0 : index
        %back = arith.subi %q, %k : index
        %near = arith.cmpi slt, %back, %far : index
        %sink = arith.cmpi eq, %k, %first : index
        %either = arith.ori %near, %sink : i1
        %kept = arith.andi %seen, %either : i1
        )"
                      : "%yes = arith.constant true\n%kept = arith.andi %seen, "
                        "%yes : i1\n";
    body += b.chance(75) ? format(R"(%low = arith.constant $0 : f64
        %masked = arith.select %kept, %logit, %low : f64
        %peak = serrate.across_keys max %masked : f64
        %shifted = arith.subf %masked, %peak : f64
        %power = math.exp %shifted : f64
        %total = serrate.across_keys sum %power : f64
        %weight = arith.divf %power, %total : f64
        )",
                                  {b.chance(70) ? minusInfinity : "-1.0e9"})
                         : R"(%none = arith.constant 0.0 : f64
        %bent = math.tanh %logit : f64
        %weight = arith.select %kept, %bent, %none : f64
        )";
    if (isGradient)
      body += R"(%scaled = arith.mulf %weight, %incoming : f64
        %shared = serrate.across_keys sum %scaled : f64
        %share = arith.mulf %weight, %shared : f64
        %slope = arith.subf %scaled, %share : f64
        )";
    return body;
  }

  void writeOp(const Strings &results, bool isGradient, bool hasBias) {
    std::vector<Strings> groups(3);
    Strings types, resultTypes, weights{"%weight"};
    string letters, given;
    size_t factors = isGradient ? 4 : 2, values = isGradient ? 2 : 1;
    for (size_t at = 0; at < operands.size(); ++at) {
      groups[at < factors            ? 0
             : at < factors + values ? 1
                                     : 2]
          .push_back(operands[at].tensor.name);
      types.push_back(operands[at].tensor.type());
      letters += (at > 0 ? "," : "") + operands[at].letters;
    }
    string name = b.newName();
    for (const string &result : results) {
      b.publishLast({format("$0#$1", {name, std::ssize(resultTypes)}),
                     shapeOf(result), "f64"});
      given += (given.empty() ? "" : ",") + result;
      resultTypes.push_back(typeOf(shapeOf(result), "f64"));
    }
    if (isGradient)
      weights = {"%slope", "%weight", "%slope"};
    weights.resize(results.size());
    string block =
        format("^bb0(%score: f64, $0%q: index, %k: "
               "index$1):\n$2serrate.weights $3 : $4",
               {isGradient ? "%incoming: f64, " : "",
                hasBias ? ", %bias: f64" : "", writeBody(isGradient, hasBias),
                weights, Strings(results.size(), "f64")});
    b.write(
        R"($0:$1 = serrate.attention "$2" factors($3) values($4) reads($5) skips {
      $6
      } : ($7) -> ($8))",
        {name, std::ssize(results), letters + "->" + given, groups[0],
         groups[1], groups[2], block, types, resultTypes});
  }

  std::vector<Spelled> operands;
  bool hasWindow = false;
};

} // namespace

Program generateAttention(uint64_t seed) {
  return AttentionModel(seed).write();
}

} // namespace serrate::fuzz
