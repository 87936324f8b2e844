// What each device's memory holds, and how that changes while the program runs.

const memory = plan.memory;

/** A band under the timeline, with one stretch for each run of steps in the same phase. */
function drawPhaseBand() {
  const stretches = [];
  for (const [id] of memory.timeline) {
    const phase = tensors[id]?.phase || stretches.at(-1)?.phase || phases[0];
    if (stretches.at(-1)?.phase !== phase) stretches.push({ phase, steps: 0 });
    stretches.at(-1).steps++;
  }
  const draw = ({ phase, steps }) =>
    make("span", { "data-phase": phase, title: phase, style: `flex:${steps} 0 0` }, phase);
  return make("div.phase-band", stretches.map(draw));
}

function drawTimeline() {
  const drawColumn = ([id, bytes]) => {
    const total = memory.argumentBytes + bytes;
    const tensor = tensors[id];
    const at = tensor
      ? ` at ${[tensor.label, withoutFolders(tensor.location)].join(" ").trim()}`
      : "";
    const attributes = { title: inBytes(total) + at, onclick: () => tensor && goToTensor(tensor) };
    return make(
      "span",
      attributes,
      make("span", { style: `height:${percent(total, plan.peakBytes)}` }),
    );
  };
  const base = make("div", { style: `height:${percent(memory.argumentBytes, plan.peakBytes)}` });
  const label = `Memory in use as the program runs; the peak is ${inBytes(plan.peakBytes)}`;
  return [
    make(
      "div.timeline",
      { role: "img", "aria-label": label },
      memory.timeline.map(drawColumn),
      base,
    ),
    phases.length > 0 && drawPhaseBand(),
    make("p.note.ends", make("span", "first op"), make("span", "last op")),
  ];
}

function drawLargest(heading, rows, className) {
  const drawRow = ({ tensor: id, name, count, bytes }) => {
    const tensor = tensors[id];
    const label = tensor ? makeTensorLink(tensor, name || tensor.label) : "others";
    const facts = [count > 1 && `${withCommas(count)} \u00d7`, tensor?.layout.type]
      .filter(Boolean)
      .join(" ");
    return make(
      "li",
      make("span", label, " ", make("small", facts)),
      makeBar(bytes, rows[0].bytes),
      make("span.figure", { title: exactly(bytes, "byte") }, inBytes(bytes)),
    );
  };
  return (
    rows.length > 0 &&
    make(`div.${className}`, make("h4", heading), make("ol.largest", rows.map(drawRow)))
  );
}

function describeUse({ argumentBytes, peakBytes }) {
  const peak = peakBytes === null ? "" : `, and ${inBytes(peakBytes)} in all at its peak`;
  return `${inBytes(argumentBytes)} of arguments${memory.unknownArguments > 0 ? " of known size" : ""}${peak}`;
}

function drawDeviceMemory() {
  if (memory.kinds.length === 0)
    return make("p.note", "The mesh is too large to show each device.");
  const uses = memory.kinds.map((kind) => kind.peakBytes ?? kind.argumentBytes);
  if (new Set(memory.kinds.map((kind) => `${kind.argumentBytes} ${kind.peakBytes}`)).size === 1) {
    const who =
      plan.devices === 1
        ? "The device holds"
        : `Each of the ${counted(plan.devices, "device")} holds`;
    return make("p.status", `${who} ${describeUse(memory.kinds[0])}.`);
  }

  const [most, least] = [largest(uses), Math.min(...uses)];
  const describe = (device) =>
    `${describeDevice(device)} holds ${describeUse(memory.kinds[memory.kindOfDevice[device]])}.`;
  const status = make("p.status", { role: "status" });
  const pick = (device) => {
    status.textContent = describe(device);
    input.value = device;
  };
  const paint = (tile, device) => {
    const use = uses[memory.kindOfDevice[device]];
    tile.classList.add("load");
    tile.style.setProperty("--load", most > least ? (use - least) / (most - least) : 1);
  };
  const { input, label } = makeDeviceInput(pick);
  const { map } = makeDeviceMap(paint, describe, pick);
  pick(memory.kindOfDevice.indexOf(uses.indexOf(most)));
  const drawKey = (bytes, load) => make("li.key.load", { style: `--load:${load}` }, inBytes(bytes));
  return [
    make("h4", "By device"),
    make("ul.legend", drawKey(least, 0), drawKey(most, 1)),
    map,
    make("div.picked", label, status),
  ];
}

function drawMemory() {
  const isKnown = plan.peakBytes !== null;
  const keys = make(
    "ul.legend",
    make("li.key.arguments", "arguments ", make("b", inBytes(memory.argumentBytes))),
    isKnown &&
      make(
        "li.key.live",
        "other tensors, at the peak ",
        make("b", inBytes(plan.peakBytes - memory.argumentBytes)),
      ),
  );
  fill(byId("memory"), {}, [
    isKnown ? [keys, drawTimeline()] : make("p", "The peak depends on the inputs."),
    drawDeviceMemory(),
    make(
      "div.columns",
      drawLargest("Largest arguments, by their shards", memory.largestArguments, "arguments"),
      drawLargest("Live at the peak, by their shards", memory.liveAtPeak, "live"),
    ),
  ]);
}
