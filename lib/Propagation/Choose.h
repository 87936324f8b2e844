//===- Choose.h - The strategy of one op ------------------------*- C++ -*-===//
//
// Each operand's layout, and the result's wish, *offers* an assignment. If the
// offers agree, the op takes them. If not, it scores their combinations. In
//
//   %y = linalg.matmul %a : 64x8 [{x}, {}], %w : 8x8 [{x}, {}]
//
// %a offers x to m, and %w offers it to k. With x on m, 192 bytes gather %w.
// With x on k, %a moves and %y is left pending, for 3,456. So m gets the axis.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_PROPAGATION_CHOOSE_H
#define SERRATE_LIB_PROPAGATION_CHOOSE_H

#include "Propagation/Solution.h"

namespace serrate {

/// The cheapest choice for a ruled node, given its operands' layouts and its
/// results' wishes.
Choice choose(const Solution &solution, const Node &node);

/// The cheapest strategy that has this assignment, if any has it.
std::optional<Choice> chooseStrategy(const Solution &solution, const Node &node,
                                     Layout assignment);

/// Whether an op that does not contract has an operand split along the result's
/// leading dimension, and `assignment` does not keep that split.
/// With `orFurther`, the other splits of that operand count too.
bool dropsLeadingSplit(const Solution &solution, const Node &node,
                       Layout assignment, bool orFurther);

/// Whether the op combines entries into a tensor, at places that are data.
bool scattersIntoTable(const Rule &rule);

} // namespace serrate

#endif // SERRATE_LIB_PROPAGATION_CHOOSE_H
