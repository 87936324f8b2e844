//===- MessagePassing.cpp - Good choices for what elimination leaves ------===//

#include "Solver/MessagePassing.h"

#include <algorithm>

namespace serrate::solver {

void MessagePassing::prepare(const Network &network) {
  linksOf.resize(network.countNodes());
  for (const Network::PairCosts &link : network.getLinks()) {
    if (link.isLive)
      for (size_t node : {link.from, link.to})
        linksOf[node].push_back(messages.size());
    // As after a backward sweep.
    messages.emplace_back(
        link.isLive ? network.countChoices(std::min(link.from, link.to)) : 0);
  }
}

void MessagePassing::send(Network &network, size_t node, bool isForward) {
  std::span<double> own = network.costsOf(node);
  beliefs.assign(own.begin(), own.end());
  size_t later = 0;
  for (size_t link : linksOf[node]) {
    later += network.getLinks()[link].other(node) > node ? 1 : 0;
    for (size_t choice = 0; choice < own.size(); ++choice)
      beliefs[choice] += messages[link][choice];
  }
  auto share =
      1 / static_cast<double>(std::max(later, linksOf[node].size() - later));
  for (size_t number : linksOf[node]) {
    const Network::PairCosts &link = network.getLinks()[number];
    size_t other = link.other(node), count = network.countChoices(other);
    if ((other > node) != isForward)
      continue;
    std::vector<double> &message = messages[number];
    offers.resize(own.size());
    for (size_t choice = 0; choice < own.size(); ++choice)
      offers[choice] = share * beliefs[choice] - message[choice];
    message.assign(count, std::numeric_limits<double>::infinity());
    size_t ownStride = link.from == node ? count : 1,
           otherStride = link.from == node ? 1 : own.size();
    for (size_t choice = 0; choice < own.size(); ++choice)
      for (size_t theirs = 0; theirs < count; ++theirs)
        message[theirs] =
            std::min(message[theirs],
                     offers[choice] +
                         link.costs[choice * ownStride + theirs * otherStride]);
    double least = std::ranges::min(message);
    for (double &cost : message)
      cost -= least;
    work += static_cast<int64_t>(own.size() * count);
  }
}

/// The earlier neighbours have been decided, and the later have sent messages.
size_t MessagePassing::decide(Network &network, size_t node,
                              const Choices &choices) {
  std::span<double> own = network.costsOf(node);
  beliefs.assign(own.begin(), own.end());
  for (size_t number : linksOf[node]) {
    const Network::PairCosts &link = network.getLinks()[number];
    size_t other = link.other(node);
    for (size_t choice = 0; choice < own.size(); ++choice)
      beliefs[choice] += other > node ? messages[number][choice]
                         : link.from == node
                             ? link.costs[choice * network.countChoices(other) +
                                          choices[other]]
                             : link.costs[choices[other] * own.size() + choice];
  }
  return std::ranges::min_element(beliefs) - beliefs.begin();
}

int64_t MessagePassing::run(Network &network, int sweeps, Choices &choices) {
  if (linksOf.empty())
    prepare(network);
  work = 0;
  for (int sweep = 0; sweep < sweeps; ++sweep) {
    for (size_t node = 0; node < linksOf.size(); ++node)
      if (!linksOf[node].empty())
        send(network, node, /*isForward=*/true);
    for (size_t node = linksOf.size(); node-- > 0;)
      if (!linksOf[node].empty())
        send(network, node, /*isForward=*/false);
  }
  for (size_t node = 0; node < linksOf.size(); ++node)
    if (network.isLeft(node))
      choices[node] = decide(network, node, choices);
  return work;
}

} // namespace serrate::solver
