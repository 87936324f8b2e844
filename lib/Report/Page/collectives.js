// The collectives by cost, each with the chain of tensors that led to it.

/** A longer chain shows its ends, and the rest on request. */
const MAX_CHAIN = 6;

function explainStep(tensor, previous, axis) {
  const name = plan.mesh[axis].name;
  if (previous) {
    const isNew = tensor.layout.partial && !previous.layout.partial;
    return isNew ? `leaves a ${tensor.layout.partial.combiner} pending` : "";
  }
  if (tensor.annotated & (1 << axis)) return `is annotated with ${name}`;
  if (tensor.role === "argument") return "takes its layout from its uses";
  return "is made in the layout that its uses need";
}

function drawStep(tensor, explanation) {
  const place = [tensor.role === "intermediate" && tensor.aside, withoutFolders(tensor.location)];
  return make(
    explanation ? "li.turn" : "li",
    make(
      "span",
      makeTensorLink(tensor),
      " ",
      explanation,
      " ",
      make("small", place.filter(Boolean).join(" \u00b7 ")),
    ),
    make("code", `${tensor.layout.type} ${tensor.layout.sharding}`),
  );
}

function drawChain(chain, axis) {
  const steps = chain.map((tensor, at) => ({
    tensor,
    why: explainStep(tensor, chain[at - 1], axis),
  }));
  const draw = ({ tensor, why }) => drawStep(tensor, why);
  if (steps.length <= MAX_CHAIN) return steps.map(draw);

  const drawGap = (hidden) => {
    const reveal = () => {
      const shown = hidden.slice(-50).map(draw);
      gap.replaceWith(
        ...(hidden.length > shown.length ? [drawGap(hidden.slice(0, -50))] : []),
        ...shown,
      );
      shown[0].querySelector("button").focus();
    };
    const label = `through ${counted(hidden.length, "more op")}`;
    const gap = make("li.gap", make("button.link", { onclick: reveal }, label));
    return gap;
  };
  const lastTurn = steps.findLastIndex((step) => step.why);
  const isNear = lastTurn > 2 && steps.length - lastTurn <= MAX_CHAIN;
  const tail = Math.min(steps.length - 3, isNear ? lastTurn : Infinity);
  return [draw(steps[0]), drawGap(steps.slice(1, tail)), ...steps.slice(tail).map(draw)];
}

function drawChange({ before, after }) {
  const drawSide = (tensor, caption) =>
    make(
      "button.side",
      { onclick: () => goToTensor(tensor), title: tensor.layout.sharding },
      new ShardGrid(tensor.layout).draw({ isThumbnail: true }),
      make("small", caption),
    );
  if (!isPictured || !after) return null;
  return make(
    "div.change",
    drawSide(before, "before"),
    make("span", "\u2192"),
    drawSide(after, "after"),
  );
}

function drawSubject(group, subject) {
  const { before, after } = subject;
  // Axes that came the same way are shown once. One that only the new layout has came no way.
  const all = group.meshAxes.map((axis) => ({ axis, chain: chainOf(before, axis) }));
  const traced = all.filter(
    ({ axis, chain }) => chain.length > 1 || before.annotated & (1 << axis),
  );
  const ways = new Map();
  for (const way of traced.length > 0 ? traced : all.slice(0, 1)) {
    const key = way.chain.map((tensor) => tensor.id).join();
    if (!ways.has(key)) ways.set(key, { ...way, names: [] });
    ways.get(key).names.push(plan.mesh[way.axis].name);
  }
  const lists = [...ways.values()].map(({ axis, chain, names }) => {
    const last = make(
      "li.turn.last",
      make("span", make("b", group.kind), ` among ${counted(group.groupSize, "device")}`),
      after && make("code", `${after.layout.type} ${after.layout.sharding}`),
    );
    return [
      make("h4", `How {${names.join(", ")}} got here`),
      make("ol.chain", drawChain(chain, axis), last),
    ];
  });
  return make("div.subject", make("div", lists), drawChange(subject));
}

function drawMember(group, member) {
  const subjects = make("div");
  appendPaged(subjects, member.subjects, 2, (subject) => drawSubject(group, subject));
  return [
    make("p.reason", member.reason || "No reason is recorded."),
    make("p.note", { title: member.location }, inPackage(member.location)),
    subjects,
  ];
}

function drawReasons(group) {
  const body = make("div");
  const show = (at) => body.replaceChildren(...drawMember(group, group.members[at]));
  show(0);
  if (group.members.length === 1) return make("div.reasons", body);

  const options = group.members.map((member) =>
    make("option", member.module || withoutFolders(member.location)),
  );
  const select = make("select", { oninput: () => show(select.selectedIndex) }, options);
  return make("div.reasons", make("label", `${withCommas(options.length)} alike `, select), body);
}

function drawCollective(group, mostBytes, isOpen) {
  const [first] = group.members;
  const result =
    group.types.length === 1
      ? group.types[0].slice("tensor<".length, -1)
      : counted(group.types.length, "tensor");
  const hasOtherPlaces = group.members.some((member) => member.location !== first.location);
  const place = withoutFolders(first.location) + (hasOtherPlaces ? " and others" : "");
  const time = group.seconds === null ? "" : `, in an estimated ${inSeconds(group.seconds)}`;
  const summary = make(
    "summary",
    make("span.what", make("b.kind", group.kind), ` {${group.axes}}`),
    make(
      "span.where",
      make("span", makePhase(group.phase), group.module || place),
      make("small", [result, group.module && place].filter(Boolean).join(" \u00b7 ")),
    ),
    make(
      "span.times",
      { title: "How often it runs" },
      `\u00d7${group.count === null ? "?" : withCommas(group.count)}`,
    ),
    makeBar(group.bytes ?? 0, mostBytes),
    make("span.figure", { title: `${exactly(group.bytes, "byte")}${time}` }, inBytes(group.bytes)),
  );
  const details = make("details.collective", { "data-kind": group.kind }, summary);
  const open = () => details.children.length === 1 && details.append(drawReasons(group));
  details.addEventListener("toggle", open);
  if (isOpen) open();
  details.open = isOpen;
  return details;
}

function drawShares() {
  const shares = new Map();
  for (const { kind, axes, bytes } of collectives) {
    const key = `${kind} {${axes}}`;
    const total = shares.get(key)?.bytes;
    shares.set(key, {
      kind,
      bytes: bytes === null || total === null ? null : bytes + (total ?? 0),
    });
  }
  const sorted = [...shares].sort(([, a], [, b]) => b.bytes - a.bytes);
  if (sorted.length < 2) return [];
  // The same kind on other axes is paler.
  const seen = new Map();
  for (const [, share] of sorted) {
    share.style = `--strength:${1 / (1 + (seen.get(share.kind) ?? 0))}`;
    seen.set(share.kind, (seen.get(share.kind) ?? 0) + 1);
  }
  const drawSlice = ([key, { kind, bytes, style }]) =>
    make("span", { "data-kind": kind, title: key, style: `${style};flex-grow:${bytes}` });
  const drawKey = ([key, { kind, bytes, style }]) =>
    make("li.key", { "data-kind": kind, style }, key + " ", make("b", inBytes(bytes)));
  return [
    plan.bytesSent > 0 && make("div.shares", sorted.map(drawSlice)),
    make("ul.legend", sorted.map(drawKey)),
  ];
}

function drawPhaseTotals() {
  const drawTotal = (phase) => {
    const bytes = collectives.filter((group) => group.phase === phase).map((group) => group.bytes);
    return make("li", makePhase(phase), make("b", inBytes(bytes.includes(null) ? null : sum(bytes))));
  };
  return phases.length > 0 && make("ul.legend.phases", phases.map(drawTotal));
}

function drawCollectives() {
  const section = byId("collectives");
  if (collectives.length === 0) {
    section.append(make("p", "None: the devices never communicate."));
    return;
  }
  // A cost that depends on the inputs may be the highest.
  const cost = (group) => group.bytes ?? Number.MAX_VALUE;
  const sorted = [...collectives].sort((a, b) => cost(b) - cost(a));
  const mostBytes = largest(sorted.map((group) => group.bytes ?? 0));
  const list = make("div.collectives");
  const search = make("input", {
    type: "search",
    placeholder: "Kind, axis, module or line",
    "aria-label": "Search the collectives",
  });
  const refresh = () => {
    const matches = matcherOf(search);
    const found = sorted.filter((group) =>
      group.members.some((member) =>
        matches([group.kind, group.axes, group.phase, member.module, member.location].join(" ")),
      ),
    );
    list.replaceChildren(found.length === 0 ? "No collective matches." : "");
    appendPaged(list, found, 8, (group) => drawCollective(group, mostBytes, group === found[0]));
  };
  search.addEventListener("input", refresh);
  refresh();
  fill(section, {}, [drawShares(), drawPhaseTotals(), sorted.length > 8 && search, list]);
}
