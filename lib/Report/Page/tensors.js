// The list of tensors, and the view of the one that is chosen.

let shownTensor = null;

function describeHolding(grid, device) {
  const { cuts, element, elementBytes, partial } = grid.layout;
  const pieces = piecesAt(cuts, grid.cellOf(device));
  const what = partial ? `term ${positionOf(partial.table, device)} of ` : "";
  if (cuts.length === 0) return `${describeDevice(device)} holds ${what}the value.`;

  const box = cuts.map((cut, dim) => describePiece(cut, pieces[dim])).join(", ");
  const shape = cuts.map((cut, dim) => rangesOf(cut)?.[pieces[dim]].length ?? "?");
  const volume = volumeOf(cuts, pieces);
  let size = [...shape, element].join("x");
  if (isEmpty(cuts, pieces))
    return `${describeDevice(device)} holds nothing: its shard is ${size}.`;
  if (volume !== null) size += `, ${inBytes(Number(volume) * elementBytes)}`;
  if (volume !== null && cuts.some(isJagged)) size += " if evenly filled";
  return `${describeDevice(device)} holds ${what}[${box}]: ${size}.`;
}

function listTraits({ cuts, partial, isLocal }) {
  const copies = plan.devices / countPieces(cuts) / (partial?.terms ?? 1);
  const split = cuts.filter((cut) => cut.pieces > 1);
  const lengths = split
    .filter((cut) => !isJagged(cut))
    .map((cut) => cut.runs?.map((run) => run[3]) ?? []);
  const traits = [
    copies > 1 && copies === plan.devices && ["Replicated", "every device holds all of it."],
    split.length > 0 && [
      counted(countPieces(cuts), "shard"),
      `each on ${counted(plan.devices / countPieces(cuts), "device")}.`,
    ],
    partial && [
      "Partial",
      `the tensor is the ${partial.combiner} of ${partial.terms} terms, along ${partial.axes}.`,
    ],
    lengths.some((each) => new Set(each).size > 1) && [
      "Uneven",
      "shards differ in size, and none is padded.",
    ],
    lengths.some((each) => each.includes(0)) && ["Empty shards", "some devices hold nothing."],
    split.some(isJagged) && [
      "Jagged",
      "it is cut where its rows are, so the data decides each shard's length.",
    ],
    split.some((cut) => cut.fenceposts) && [
      "Fenceposts",
      "neighbours share the entry between them.",
    ],
    isLocal && ["Local", "each shard lacks the total of those before it."],
    cuts.some((cut) => cut.size === null) && [
      "Dynamic",
      "a size is known only when the program runs.",
    ],
  ];
  return traits
    .filter(Boolean)
    .map(([trait, meaning]) => make("li", make("b", trait), ": " + meaning));
}

function drawHolders(layout) {
  const grid = new ShardGrid(layout);
  const element = grid.draw();
  const status = make("p.status", { role: "status" });
  const { input, label } = makeDeviceInput(pick);
  const { map, tiles } = makeDeviceMap(
    (tile, device) => grid.paint(tile, grid.cellOf(device)),
    (device) => describeHolding(grid, device),
    pick,
  );

  let chosen = 0;
  function mark(isChosen) {
    const marked = [grid.cells[chosen], ...grid.holders[chosen].map((device) => tiles[device])];
    for (const each of marked) each.classList.toggle("chosen", isChosen && grid.cells.length > 1);
  }
  function pick(device) {
    mark(false);
    chosen = grid.cellOf(device);
    mark(true);
    input.value = device;
    const holders = grid.holders[chosen];
    const others = `This shard is on ${counted(holders.length, "device")}: ${listNumbers(holders, 8)}.`;
    status.replaceChildren(
      describeHolding(grid, device),
      holders.length > 1 ? make("span", others) : "",
    );
  }
  const holderAt = (event) => grid.holders[event.target.dataset.cell]?.[0];
  const attributes = {
    tabindex: 0,
    role: "application",
    "aria-label": "The shards. Arrow keys choose one.",
    onclick: (event) => holderAt(event) !== undefined && pick(holderAt(event)),
    onpointerover: (event) => {
      if (holderAt(event) !== undefined)
        event.target.title = describeHolding(grid, holderAt(event));
    },
    onkeydown: (event) => {
      const next = grid.move(chosen, event.key);
      if (next === undefined) return;
      event.preventDefault();
      pick(grid.holders[next][0]);
    },
  };
  fill(element, attributes, []);
  pick(0);
  const sides = make(
    "p.sides",
    [...grid.describeSides(), grid.cells[0].textContent && "cells list their devices"]
      .filter(Boolean)
      .map((side) => make("span", side)),
  );
  return [sides, element, make("div.picked", label, status), map];
}

function showTensor(tensor) {
  shownTensor = tensor;
  const { layout } = tensor;
  const limit = `Shards are drawn for up to ${counted(plan.maxPicturedDevices, "device")}.`;
  byId("tensor-view").replaceChildren(
    make("h3", tensor.label),
    make(
      "p.note",
      [tensor.role, tensor.phase, tensor.aside, inPackage(tensor.location)].filter(Boolean).join(" \u00b7 "),
    ),
    make("p.signature", make("code", layout.type), make("code", layout.sharding)),
    make("ul.traits", listTraits(layout)),
    ...(isPictured ? drawHolders(layout) : [make("p.note", limit)]),
  );
  for (const row of byId("tensor-list").children) {
    row.setAttribute("aria-current", row.dataset.tensor === String(tensor.id));
  }
}

function goToTensor(tensor) {
  showTensor(tensor);
  byId("tensor-view").focus({ preventScroll: true });
  byId("tensor-view").scrollIntoView();
}

function drawTensorRow(tensor) {
  const attributes = {
    "data-tensor": tensor.id,
    "aria-current": tensor === shownTensor,
    tabindex: -1,
    title: tensor.label,
    onclick: () => showTensor(tensor),
  };
  const place = tensor.role === "intermediate" && [tensor.aside, withoutFolders(tensor.location)];
  const facts = [tensor.layout.type, ...(place || [])].filter(Boolean).join(" \u00b7 ");
  return make("button.tensor", attributes, make("b", tensor.label), make("small", facts));
}

function listTensors() {
  const role = byId("tensor-role").value;
  const matches = matcherOf(byId("tensor-search"));
  const found = tensors.filter((tensor) => {
    const { label, aside, phase, location, layout } = tensor;
    tensor.words ??= [label, aside, phase, location, layout.type, layout.sharding]
      .join(" ")
      .toLowerCase();
    return (!role || tensor.role === role) && matches(tensor.words);
  });
  byId("tensor-count").textContent =
    `${withCommas(found.length)} of ${counted(tensors.length, "tensor")}`;
  byId("tensor-list").replaceChildren();
  // The list is one stop for the tab key, and the arrow keys move within it.
  appendPaged(byId("tensor-list"), found, 100, drawTensorRow)[0]?.setAttribute("tabindex", 0);
  return found;
}

function moveInList(event, next) {
  if (!next) return;
  event.preventDefault();
  next.focus();
  if (next.dataset.tensor) next.click();
}

function drawTensors() {
  const [search, list] = [byId("tensor-search"), byId("tensor-list")];
  const refresh = () => {
    const found = listTensors();
    if (found.length > 0 && !found.includes(shownTensor)) showTensor(found[0]);
  };
  search.addEventListener("input", refresh);
  byId("tensor-role").addEventListener("input", refresh);
  search.addEventListener("keydown", (event) => {
    if (event.key === "ArrowDown") moveInList(event, list.firstChild);
  });
  list.addEventListener("keydown", (event) => {
    if (event.key === "ArrowDown") moveInList(event, event.target.nextSibling);
    if (event.key === "ArrowUp") moveInList(event, event.target.previousSibling ?? search);
  });

  listTensors();
  const pieces = (tensor) => countPieces(tensor.layout.cuts);
  const signature = tensors.filter((tensor) => tensor.role !== "intermediate");
  if (signature.length > 0) {
    showTensor(signature.reduce((best, tensor) => (pieces(tensor) > pieces(best) ? tensor : best)));
  }
}
