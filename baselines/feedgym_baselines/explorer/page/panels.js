// The two panels, and the tabs that select them.

const MAX_CATCH_UP_MS = 2000; // the loop does not catch up on a longer stall

const findModel = (name) => Bokeh.documents.map((each) => each.get_model_by_name(name)).find(Boolean);

// Empty each source that the frame omits. JSON encodes NaN as null; NaN leaves a gap in a line.
function updateSources(names, sources) {
  for (const name of names) {
    const source = findModel(name);
    const getColumn = (key) => [key, (sources[name]?.[key] ?? []).map((value) => value ?? NaN)];
    source.data = Object.fromEntries(source.columns().map(getColumn));
  }
}

class LoopController extends PanelController {
  constructor() {
    super("loop", 50);
    const latest = Object.values(this.spec.sliders).at(-1);
    for (const [name, value] of Object.entries(latest)) this.find(`#${name}`).value = value;
    for (const slider of this.findAll(".slider input")) {
      slider.oninput = () => {
        this.spec.sliders[this.targetRound] = this.readSliders();
        this.synchronize();
      };
    }
  }

  readSlider(name) { return this.find(`#${name}`).valueAsNumber; }
  readSliders() { return { alpha: this.readSlider("alpha"), epsilon: this.readSlider("epsilon"), size: this.readSlider("size") }; }
  createInitialSpec() { return { seed: 0, sliders: { 0: this.readSliders() } }; }
  resetSpec() { this.spec = { ...this.createInitialSpec(), seed: this.spec.seed + 1 }; }
  formatPosition() { return `at round ${this.frame.round.toLocaleString("en")}.`; }

  // Rounds follow wall time, so a slow browser drops frames instead of lagging.
  getNextRound() {
    const roundMs = 1000 / this.readSlider("speed");
    this.dueTimeMs = Math.max(this.dueTimeMs, performance.now() - MAX_CATCH_UP_MS);
    const dueRoundCount = Math.floor((performance.now() - this.dueTimeMs) / roundMs);
    this.dueTimeMs += dueRoundCount * roundMs;
    return this.targetRound + dueRoundCount;
  }

  renderSpec() {
    for (const field of this.findAll(".slider")) {
      setText(field.querySelector(".value"), field.querySelector("input").value);
    }
  }

  renderFrame({ sources, axis_max: axisMax, statistics }) {
    updateSources(["items"], sources);
    findModel("exposure_range").end = findModel("exposure_colors").high = axisMax;
    this.findAll(".statistics b").forEach((cell, index) => setText(cell, statistics[index]));
  }
}

class ComparisonController extends PanelController {
  constructor() {
    super("comparison", 100);
    for (const name of ["preset", "topology"]) {
      const select = this.find(`#${name}`);
      select.value = this.spec[name];
      select.onchange = () => {
        this.spec[name] = select.value;
        this.synchronize();
      };
    }
    this.findAll(".policy").forEach((select, arm) => {
      select.value = this.spec.schedules[arm].at(-1)[1];
      select.onchange = () => this.switchPolicy(arm, select.value);
    });
  }

  createInitialSpec() {
    const schedules = this.findAll(".policy").map((select) => [[0, select.value]]);
    return { preset: this.find("#preset").value, topology: this.find("#topology").value, seed: 0, schedules };
  }

  resetSpec() { this.spec = { ...this.createInitialSpec(), seed: this.spec.seed }; }
  getNextRound() { return this.getNextMultiple(this.frame.rounds_per_day); }
  get dayCount() { return this.frame.round_count / this.frame.rounds_per_day; }
  get startedDayCount() { return Math.ceil(this.targetRound / this.frame.rounds_per_day) || 0; }

  // The switch takes effect at the end of the current day.
  switchPolicy(arm, policy) {
    const earlier = this.spec.schedules[arm].filter(([day]) => day < this.startedDayCount);
    const isUnchanged = earlier.at(-1)?.[1] === policy;
    this.spec.schedules[arm] = isUnchanged ? earlier : [...earlier, [this.startedDayCount, policy]];
    this.synchronize();
  }

  formatPosition() {
    const { round, rounds_per_day: roundsPerDay } = this.frame;
    if (!roundsPerDay) return "";
    const roundText = round % roundsPerDay ? `, round ${round % roundsPerDay} of ${roundsPerDay}` : "";
    return `at day ${Math.ceil(round / roundsPerDay)} of ${this.dayCount}${roundText}.`;
  }

  renderSpec() {
    const hasStarted = this.targetRound > 0;
    for (const select of this.findAll("#preset, #topology")) {
      select.disabled = hasStarted;
      select.title = hasStarted ? "Reset to change this" : "";
    }
    this.findAll(".policy").forEach((select, arm) => {
      select.disabled = hasStarted && !(this.startedDayCount < this.dayCount);
      setText(select.nextElementSibling, select.selectedOptions[0].title);
      const getLabel = (policy) => [...select.options].find((option) => option.value === policy).text;
      const phases = this.spec.schedules[arm].map(([day, policy]) => getLabel(policy) + (day ? ` after day ${day}` : ""));
      setText(this.findAll("tbody th")[arm], phases.join(", then "));
    });
    setText(this.find(".caption"), this.isFinished ? "Final" : "So far");
  }

  renderFrame({ sources, table, settings }) {
    updateSources(["time", "weeks", "lorenz", "degree", "switch"].flatMap((name) => [`${name}_A`, `${name}_B`]), sources);
    findModel("day_range").end = this.dayCount;
    this.findAll("td").forEach((cell, index) => setText(cell, table?.flat()[index] ?? "–"));
    const lines = Object.entries(settings.values).map(([name, value]) => `${name} = ${JSON.stringify(value)}`);
    setText(this.find(".settings summary"), `${settings.summary} ${settings.preset}`);
    setText(this.find(".settings pre"), lines.join("\n"));
  }
}

const tabs = [...document.querySelectorAll("[role=tab]")];

// Initialize a panel lazily, because its charts are slow to build.
async function initializePanel(panel) {
  const charts = panel.querySelector("template");
  if (!charts) return;
  charts.replaceWith(document.importNode(charts.content, true));
  const isLoop = panel.id === "loop";
  while (!findModel(isLoop ? "items" : "time_A")?.document.is_idle) await sleep(20);
  new (isLoop ? LoopController : ComparisonController)().synchronize();
  panel.inert = false;
}

function openTab(selectedTab) {
  for (const tab of tabs) {
    tab.ariaSelected = tab === selectedTab;
    const panel = document.getElementById(tab.getAttribute("aria-controls"));
    panel.hidden = tab !== selectedTab;
    if (tab === selectedTab) initializePanel(panel);
  }
  sessionStorage.setItem("tab", tabs.indexOf(selectedTab));
}

tabs.forEach((tab, index) => {
  tab.onclick = () => openTab(tab);
  tab.onkeydown = ({ key }) => {
    if (key !== "ArrowLeft" && key !== "ArrowRight") return;
    openTab(tabs[1 - index]);
    tabs[1 - index].focus();
  };
});
openTab(tabs[sessionStorage.getItem("tab") ?? 0]);
