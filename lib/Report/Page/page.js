// The head of the page, and the order in which it is drawn.

function drawTotals() {
  document.title = `${plan.title} \u2013 Serrate plan`;
  byId("title").textContent = plan.title;
  const axes = plan.mesh.map((axis) => make("code", `${axis.name} = ${axis.size}`));
  fill(byId("mesh"), {}, [`Serrate plan for ${counted(plan.devices, "device")}`, axes]);

  const runs = collectives.map((group) => group.count);
  const totals = [
    [
      "Estimated time",
      inSeconds(plan.seconds),
      plan.seconds === null
        ? "depends on the inputs"
        : `${inSeconds(plan.computeSeconds)} computing, ` +
          `${inSeconds(plan.communicationSeconds)} communicating`,
    ],
    plan.bytesSent === null && plan.expectedBytesSent !== null
      ? ["Bytes sent", `\u2248 ${inBytes(plan.expectedBytesSent)}`, "if rows are evenly filled"]
      : ["Bytes sent", inBytes(plan.bytesSent), exactly(plan.bytesSent, "byte")],
    [
      "Collectives",
      withCommas(sum(collectives.map((group) => group.members.length))),
      runs.includes(null)
        ? "the inputs decide how many run"
        : `run ${counted(sum(runs), "time")} in all`,
    ],
    ["Peak memory", inBytes(plan.peakBytes), exactly(plan.peakBytes, "byte")],
    ["Contractions", inFlops(plan.contractionFlops), exactly(plan.contractionFlops, "flop")],
  ];
  const draw = ([name, figure, detail]) =>
    make("div", make("dt", name), make("dd", make("b", figure), make("small", detail)));
  byId("totals").append(...totals.map(draw));
  byId("totals-note").textContent =
    `For one execution, on the busiest device. Times are estimates for ${plan.hardware}.` +
    (plan.isAtExampleShapes ? " Sizes are dynamic; this plan is for the example inputs." : "");
}

function drawRemarks() {
  const draw = ({ location, message, count }) =>
    make("p", message, count > 1 && ` (${counted(count, "time")})`, " ", make("small", location));
  byId("remarks").hidden = plan.remarks.length === 0;
  appendPaged(byId("remarks"), plan.remarks, 3, draw);
}

function connectControls() {
  for (const button of document.querySelectorAll("[data-section]")) {
    button.addEventListener("click", () => {
      byId(button.dataset.section).focus({ preventScroll: true });
      byId(button.dataset.section).scrollIntoView();
    });
  }
  const root = document.documentElement;
  const dark = matchMedia("(prefers-color-scheme: dark)");
  const setTheme = (isDark) => root.classList.toggle("dark", isDark);
  setTheme(dark.matches);
  dark.addEventListener("change", () => setTheme(dark.matches));
  byId("theme").addEventListener("click", () => setTheme(!root.classList.contains("dark")));
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input, select")) return;
    event.preventDefault();
    byId("tensor-search").focus();
  });
}

connectControls();
drawTotals();
drawRemarks();
drawCollectives();
drawMemory();
drawTensors();
