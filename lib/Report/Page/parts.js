// Elements and words that all sections use. Users' text only ever becomes text nodes.

const byId = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  for (const child of children.flat(2)) if (child) element.append(child);
  return element;
}

/** `make("p.note", {title}, "text", element, [more])`; the attributes may be left out. */
function make(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  return fill(element, children[0]?.constructor === Object ? children.shift() : {}, children);
}

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const largest = (numbers) => numbers.reduce((most, number) => Math.max(most, number), 0);
const withCommas = (number) => number.toLocaleString("en-US");
const counted = (count, noun) => `${withCommas(count)} ${noun}${Number(count) === 1 ? "" : "s"}`;
const withoutFolders = (location) => location.slice(location.lastIndexOf("/") + 1);
const inPackage = (location) => location.replace(/^.*\/(site|dist)-packages\//, "");
const percent = (part, whole) => `${whole > 0 ? (100 * part) / whole : 0}%`;

function scaled(number, base, units) {
  if (number === null) return "?";
  let unit = 0;
  for (; number >= base && unit + 1 < units.length; unit++) number /= base;
  return `${number.toLocaleString("en-US", { maximumFractionDigits: 1 })}\u00a0${units[unit]}`;
}
const inBytes = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"]);
const inFlops = (flops) =>
  scaled(
    flops,
    1000,
    ["", ..."KMGTPE"].map((prefix) => prefix + "flop"),
  );
const inSeconds = (seconds) =>
  scaled(seconds === null ? null : seconds * 1e6, 1000, ["\u00b5s", "ms", "s"]);
const exactly = (number, unit) =>
  number === null ? "depends on the inputs" : counted(number, unit);

/** Ascending numbers in few words: "0-3, 8" or "0, 8, ... 504". */
function listNumbers(numbers, maxRuns) {
  const runs = [];
  for (let first = 0, last = 0; first < numbers.length; first = ++last) {
    while (numbers[last + 1] === numbers[last] + 1) last++;
    const joint = last === first + 1 ? ", " : "\u2013";
    runs.push(last > first ? numbers[first] + joint + numbers[last] : String(numbers[first]));
  }
  if (runs.length <= maxRuns) return runs.join(", ");
  return `${runs.slice(0, maxRuns - 1).join(", ")} \u2026 ${runs.at(-1)}`;
}

/** Appends items to `parent` a page at a time, with a button for the next. */
function appendPaged(parent, items, pageSize, draw) {
  const page = items.slice(0, pageSize).map(draw);
  parent.append(...page);
  const rest = items.slice(pageSize);
  if (rest.length > 0) {
    const showMore = () => {
      more.remove();
      const [first] = appendPaged(parent, rest, Math.max(pageSize, 100), draw);
      (first.querySelector("summary, button") ?? first).focus();
    };
    const label = `Show more (${withCommas(rest.length)} left)`;
    const more = make("button.more", { onclick: showMore }, label);
    parent.append(more);
  }
  return page;
}

/** A test of whether a text holds every word that is typed in `input`. */
function matcherOf(input) {
  const words = input.value.toLowerCase().split(/\s+/).filter(Boolean);
  return (text) => words.every((word) => text.toLowerCase().includes(word));
}

function makePhase(phase) {
  return phase && make("span.phase", { "data-phase": phase }, phase);
}

function makeBar(part, whole) {
  return make("span.bar", make("span", { style: `width:${percent(part, whole)}` }));
}

function makeTensorLink(tensor, label = tensor.label) {
  return make("button.link", { onclick: () => goToTensor(tensor), title: tensor.location }, label);
}

function describeDevice(device) {
  const coordinates = plan.mesh.map((axis) => `${axis.name} = ${positionOf(axis.table, device)}`);
  return `Device ${device}` + (coordinates.length > 0 ? ` (${coordinates.join(", ")})` : "");
}

/** A tile for each device, in blocks along the last mesh axis. */
function makeDeviceMap(paint, describe, pick) {
  const size = plan.devices <= 64 ? "large" : plan.devices <= 1024 ? "medium" : "small";
  const deviceAt = (event, action) => {
    if (event.target.dataset.device) action(Number(event.target.dataset.device));
  };
  const map = make(`div.devices.${size}`, {
    role: "img",
    "aria-label": `A map of the ${counted(plan.devices, "device")}`,
    onclick: (event) => deviceAt(event, pick),
    onpointerover: (event) => deviceAt(event, (device) => (event.target.title = describe(device))),
  });
  const tiles = [];
  for (let device = 0; device < plan.devices; device++) {
    const startsBlock = plan.mesh.length === 0 || positionOf(plan.mesh.at(-1).table, device) === 0;
    if (startsBlock) map.append(make("div"));
    const tile = make("span", { "data-device": device }, size === "large" && String(device));
    paint(tile, device);
    map.lastChild.append(tile);
    tiles.push(tile);
  }
  return { map, tiles };
}

/** The keyboard's way to a device. */
function makeDeviceInput(pick) {
  const input = make("input", { type: "number", min: 0, max: plan.devices - 1, value: 0 });
  input.addEventListener("input", () => {
    if (input.value !== "" && input.validity.valid) pick(input.valueAsNumber);
  });
  return { input, label: make("label.device-input", "Device ", input) };
}
