// Unpacks what PageData.cpp wrote. Ranges and pieces are looked up, never computed.

const plan = JSON.parse(document.getElementById("plan").textContent);
const isPictured = plan.devices <= plan.maxPicturedDevices;
const NO_TENSOR = -1;

/** A device's position in its group, from one of the plan's tables. */
function positionOf(table, device) {
  const { stride, values } = plan.tables[table];
  return values[Math.floor(device / stride) % values.length];
}

/** The range of each piece of a dimension; null if its size is dynamic. */
function rangesOf(cut) {
  cut.ranges ??= cut.runs?.flatMap(([count, first, step, length]) =>
    Array.from({ length: count }, (_, index) => {
      const begin = BigInt(first) + BigInt(index) * BigInt(step);
      return { begin, end: begin + BigInt(length), length: BigInt(length) };
    }),
  );
  return cut.ranges ?? null;
}

const layouts = plan.layouts.map((layout) => {
  const cuts = layout.cuts.map((cut) => plan.cuts[cut]);
  const type = [...cuts.map((cut) => cut.size ?? "?"), layout.element].join("x");
  return { ...layout, cuts, type, sharding: plan.texts[layout.sharding] };
});

const tensors = (() => {
  const { causes, ...columns } = plan.tensors;
  for (const column of Object.values(columns)) {
    for (let id = 1; id < column.length; id++) column[id] += column[id - 1];
  }
  const firstResult = columns.role.indexOf(2);
  return columns.role.map((role, id) => {
    const [file, name, op] = ["file", "name", "op"].map((key) => plan.texts[columns[key][id]]);
    const column = columns.column[id] ? `:${columns.column[id]}` : "";
    const number = ["arg" + id, "", "result" + (id - firstResult)][role];
    return {
      id,
      role: ["argument", "intermediate", "result"][role],
      label: name || op || number,
      // What identifies it besides its label.
      aside: name ? op || number : "",
      location: file && `${file}:${columns.line[id]}${column}`,
      layout: layouts[columns.layout[id]],
      phase: plan.texts[columns.phase[id]],
      annotated: columns.annotated[id],
    };
  });
})();

/** The parts of a training step that the program has, in order. */
const phases = ["forward", "backward", "optimizer"].filter((phase) =>
  tensors.some((tensor) => tensor.phase === phase),
);

/** The tensors through which a mesh axis reached `tensor`, which is the last. */
function chainOf(tensor, axis) {
  const distances = plan.tensors.causes[axis];
  const chain = [tensor];
  for (let id = tensor.id; distances[id] !== 0; ) {
    id -= distances[id];
    chain.push(tensors[id]);
  }
  return chain.reverse();
}

const collectives = plan.collectives.map((group) => ({
  ...group,
  members: group.members.map(([module, location, reason, subjects]) => ({
    module: plan.texts[module],
    location: plan.texts[location],
    reason: plan.texts[reason],
    subjects: subjects.map(([before, after]) => ({
      before: tensors[before],
      after: tensors[after],
    })),
  })),
}));
