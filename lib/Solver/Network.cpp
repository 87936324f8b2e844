//===- Network.cpp - Costs without a limit, node by node ------------------===//

#include "Solver/Network.h"

#include <algorithm>
#include <utility>

namespace serrate::solver {

Network::Network(const ChoiceProblem &problem)
    : starts{0}, degrees(problem.nodes.size()), isGone(problem.nodes.size()),
      linksOf(problem.nodes.size()) {
  for (const ChoiceNode &node : problem.nodes) {
    pending.push_back(pending.size());
    costs.insert(costs.end(), node.costs.begin(), node.costs.end());
    starts.push_back(costs.size());
  }
  for (const Edge &edge : problem.edges)
    connect(edge.from, edge.to, edge.costs.data());
}

Network::SideView Network::view(size_t link, size_t node) const {
  const PairCosts &seen = links[link];
  size_t columns = countChoices(seen.to);
  return seen.from == node ? SideView{seen.to, seen.costs, columns, 1}
                           : SideView{seen.from, seen.costs, 1, columns};
}

double *Network::makeTable(size_t size, double value) {
  // Most tables are small, so they share blocks. A block that a copy holds too
  // is full.
  constexpr size_t blockSize = size_t{1} << 14;
  if (tables.empty() || tables.back().use_count() > 1 ||
      tables.back()->capacity() - tables.back()->size() < size)
    tables.emplace_back(std::make_shared<std::vector<double>>())
        ->reserve(std::max(size, blockSize));
  std::vector<double> &block = *tables.back();
  block.resize(block.size() + size, value);
  work += static_cast<int64_t>(size);
  return &block[block.size() - size];
}

void Network::connect(size_t from, size_t to, const double *table) {
  size_t searched = linksOf[from].size() < linksOf[to].size() ? from : to;
  for (size_t link : linksOf[searched]) {
    if (!links[link].isLive ||
        links[link].other(searched) != from + to - searched)
      continue;
    SideView old = view(link, from);
    size_t rows = countChoices(from), columns = countChoices(to);
    double *sums = makeTable(rows * columns, 0);
    for (size_t row = 0; row < rows; ++row)
      for (size_t column = 0; column < columns; ++column)
        sums[row * columns + column] = std::min(
            forbidden, old(row, column) + table[row * columns + column]);
    links[link] = {from, to, sums};
    return;
  }
  for (size_t node : {from, to}) {
    linksOf[node].push_back(links.size());
    ++degrees[node];
  }
  links.push_back({from, to, table});
}

std::vector<size_t> Network::detach(size_t node) {
  std::vector<size_t> own = std::move(linksOf[node]);
  std::erase_if(own, [&](size_t link) {
    return !std::exchange(links[link].isLive, false);
  });
  for (size_t link : own)
    --degrees[pending.emplace_back(links[link].other(node))];
  isGone[node] = true;
  return own;
}

bool Network::tryToFollow(size_t node, size_t link) {
  SideView pair = view(link, node);
  size_t leader = pair.other, count = countChoices(leader);
  Choices follows(count);
  for (size_t theirs = 0; theirs < count; ++theirs) {
    int allowed = 0;
    for (size_t own = 0; own < countChoices(node); ++own)
      if (pair(own, theirs) < forbidden) {
        follows[theirs] = own;
        ++allowed;
      }
    if (allowed > 1)
      return false;
  }
  for (size_t theirs = 0; theirs < count; ++theirs)
    costsOf(leader)[theirs] +=
        costsOf(node)[follows[theirs]] + pair(follows[theirs], theirs);
  for (size_t each : detach(node)) {
    if (each == link)
      continue;
    SideView old = view(each, node);
    size_t columns = countChoices(old.other);
    double *table = makeTable(count * columns, 0);
    for (size_t row = 0; row < count; ++row)
      for (size_t column = 0; column < columns; ++column)
        table[row * columns + column] = old(follows[row], column);
    connect(leader, old.other, table);
  }
  followers->push_back({node, leader, std::move(follows)});
  return true;
}

void Network::mergeFollowers() {
  for (size_t node = 0; node < countNodes(); ++node)
    if (countChoices(node) == 1)
      fix(node, 0);
  // A merge adds links, which get their turn too. Moving the fewer of them
  // keeps that short.
  for (size_t link = 0; link < links.size(); ++link) {
    auto [from, to, table, isLive] = links[link];
    if (degrees[from] > degrees[to])
      std::swap(from, to);
    if (isLive && !tryToFollow(from, link))
      tryToFollow(to, link);
  }
  std::erase_if(pending, [&](size_t node) { return isGone[node]; });
  for (std::vector<size_t> &own : linksOf)
    std::erase_if(own, [&](size_t link) { return !links[link].isLive; });
  work = 0;
}

void Network::addPrices(const ChoiceProblem &problem,
                        const std::vector<double> &prices) {
  std::vector<double> added;
  added.reserve(costs.size());
  for (size_t node = 0; node < countNodes(); ++node)
    for (int64_t usage : problem.nodes[node].usages)
      added.push_back(prices[node] * static_cast<double>(usage));
  for (const Follower &follower : *followers)
    for (size_t theirs = 0; theirs < follower.choices.size(); ++theirs)
      added[starts[follower.leader] + theirs] +=
          added[starts[follower.node] + follower.choices[theirs]];
  for (size_t at = 0; at < costs.size(); ++at)
    costs[at] += added[at];
  work += std::ssize(costs);
}

void Network::fix(size_t node, size_t choice) {
  for (size_t link : detach(node)) {
    SideView pair = view(link, node);
    std::span<double> theirs = costsOf(pair.other);
    for (size_t at = 0; at < theirs.size(); ++at)
      theirs[at] += pair(choice, at);
  }
  removals.push_back({node, {}, 0, choice});
}

void Network::eliminate(size_t node) {
  std::vector<size_t> own = detach(node);
  Removal &removal = removals.emplace_back(node, std::array<size_t, 2>{},
                                           own.size(), std::nullopt);
  std::ranges::copy(own, removal.links.begin());
  if (own.empty())
    return;
  // What all its choices cost would only drown the differences.
  std::span<double> unary = costsOf(node);
  double least = std::ranges::min(unary);
  SideView first = view(own[0], node), second = view(own.back(), node);
  size_t rows = countChoices(first.other);
  size_t columns = own.size() == 2 ? countChoices(second.other) : 1;
  double *table = makeTable(rows * columns, forbidden);
  std::vector<double> line(columns);
  for (size_t choice = 0; choice < unary.size(); ++choice) {
    for (size_t column = 0; own.size() == 2 && column < columns; ++column)
      line[column] = second(choice, column);
    for (size_t row = 0; row < rows; ++row) {
      double cost = unary[choice] - least + first(choice, row);
      for (size_t column = 0; cost < forbidden && column < columns; ++column)
        table[row * columns + column] =
            std::min(table[row * columns + column], cost + line[column]);
    }
  }
  work += static_cast<int64_t>(unary.size() * rows * columns);
  if (own.size() == 2)
    return connect(first.other, second.other, table);
  for (size_t row = 0; row < rows; ++row)
    costsOf(first.other)[row] += table[row];
}

void Network::eliminateUnpriced(const ChoiceProblem &problem) {
  std::vector<bool> isPriced;
  for (const ChoiceNode &node : problem.nodes)
    isPriced.push_back(node.begin < node.end &&
                       std::ranges::min(node.usages) <
                           std::ranges::max(node.usages));
  for (const Follower &follower : *followers)
    if (isPriced[follower.node])
      isPriced[follower.leader] = true;
  eliminateExcept(isPriced);
  for (size_t node = 0; node < countNodes(); ++node)
    if (!isGone[node])
      pending.push_back(node);
  work = 0;
}

void Network::eliminateExcept(const std::vector<bool> &stays) {
  // A node with one neighbour is much cheaper to remove, so those go first.
  std::vector<size_t> between;
  while (!pending.empty() || !between.empty()) {
    bool isUrgent = !pending.empty();
    std::vector<size_t> &list = isUrgent ? pending : between;
    size_t node = list.back();
    list.pop_back();
    if (isGone[node] || degrees[node] > 2 || (!stays.empty() && stays[node]))
      continue;
    if (isUrgent && degrees[node] == 2)
      between.push_back(node);
    else
      eliminate(node);
  }
}

void Network::complete(Choices &choices) const {
  for (auto removal = removals.rbegin(); removal != removals.rend();
       ++removal) {
    size_t node = removal->node;
    choices[node] = removal->choice.value_or(0);
    double least = std::numeric_limits<double>::infinity();
    for (size_t choice = 0; !removal->choice && choice < countChoices(node);
         ++choice) {
      double cost = costs[starts[node] + choice];
      for (size_t link : std::span(removal->links).first(removal->linkCount)) {
        SideView pair = view(link, node);
        cost += pair(choice, choices[pair.other]);
      }
      if (cost < least) {
        least = cost;
        choices[node] = choice;
      }
    }
  }
  for (auto follower = followers->rbegin(); follower != followers->rend();
       ++follower)
    choices[follower->node] = follower->choices[choices[follower->leader]];
}

} // namespace serrate::solver
