// The controls of one panel. A PanelController holds a spec and a target round, and polls the server
// until it receives the frame of that round.

const CONFIG_DIGEST = document.body.dataset.configDigest;
const TAB_ID = crypto.randomUUID(); // new on each load, so a duplicated tab gets its own session
const RETRY_MS = 1000;
const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

class PanelController {
  // Abstract: createInitialSpec, resetSpec, getNextRound, formatPosition, renderSpec and renderFrame.
  constructor(name, minFrameIntervalMs) {
    this.name = name;
    this.minFrameIntervalMs = minFrameIntervalMs;
    this.panel = document.getElementById(name);
    const saved = JSON.parse(sessionStorage.getItem(CONFIG_DIGEST + name));
    this.spec = saved?.spec ?? this.createInitialSpec();
    this.targetRound = saved?.targetRound ?? 0;
    this.frame = { round: 0, round_count: Infinity }; // the last one rendered
    this.failure = null;
    this.isRunning = this.isOffline = this.isPolling = this.isStale = this.isReplaying = false;

    this.find(".play").onclick = () => this.toggleRunning();
    this.find(".reset").onclick = () => this.resetRun();
    for (const button of this.findAll(".step")) {
      button.onclick = () => this.stepRounds(button.value === "day" ? this.frame.rounds_per_day : 1);
    }
    const seed = this.find(".seed");
    seed.value = this.spec.seed;
    seed.oninput = () => {
      if (this.isSeedValid()) this.spec.seed = Number(seed.value);
      this.synchronize();
    };
    addEventListener("pagehide", () => this.isRunning && this.toggleRunning());
  }

  find(selector) { return this.panel.querySelector(selector); }
  findAll(selector) { return [...this.panel.querySelectorAll(selector)]; }
  isSeedValid() { return /^\s*\d{1,15}\s*$/.test(this.find(".seed").value); }
  get isFinished() { return this.frame.round >= this.frame.round_count; }

  toggleRunning() {
    this.isRunning = !this.isRunning;
    this.dueTimeMs = performance.now(); // of the target round
    this.synchronize();
  }

  getNextMultiple(rounds) { return (Math.floor(this.targetRound / rounds) + 1) * rounds; }

  stepRounds(rounds) {
    this.isRunning = false;
    this.targetRound = Math.min(this.getNextMultiple(rounds), this.frame.round_count);
    this.synchronize();
  }

  resetRun() {
    this.isRunning = false;
    this.targetRound = 0;
    this.resetSpec();
    this.find(".seed").value = this.spec.seed;
    this.synchronize();
  }

  // Call after any change of the spec or the target round. At most one request is in flight.
  async synchronize() {
    this.failure = null;
    this.isStale = true;
    this.renderControls();
    if (this.isPolling) return;
    this.isPolling = true;
    while (this.isStale || this.isRunning) {
      if (this.isRunning && !this.isStale) this.targetRound = Math.min(this.getNextRound(), this.frame.round_count);
      const delay = sleep(this.isRunning && !this.isReplaying ? this.minFrameIntervalMs : 0);
      await this.fetchFrame();
      this.renderControls();
      await (this.isOffline ? sleep(RETRY_MS) : delay);
    }
    this.isPolling = false;
  }

  encodeRequest() {
    return JSON.stringify({ config_digest: CONFIG_DIGEST, tab_id: TAB_ID, spec: this.spec, round: this.targetRound });
  }

  async fetchFrame() {
    const body = this.encodeRequest();
    let result;
    try {
      const headers = { "Content-Type": "application/json" };
      const response = await fetch(this.name, { method: "POST", headers, body });
      const message = `The server returned HTTP ${response.status}. See its terminal output.`;
      result = response.ok ? await response.json() : { failure: message };
    } catch {
      this.isOffline = this.isStale = true;
      return;
    }
    this.isOffline = false;
    this.isStale = body !== this.encodeRequest(); // the input was edited during the request
    if (this.isStale) return;
    if (result.failure) {
      this.failure = result;
      this.isRunning = this.isReplaying = false;
      this.targetRound = Math.min(this.targetRound, this.frame.round);
      return;
    }
    this.isStale = result.round < Math.min(this.targetRound, result.round_count);
    // Keep the current frame while the server replays the run.
    this.isReplaying = this.isStale && result.round <= this.frame.round;
    if (this.isReplaying) return;
    this.frame = result;
    this.isRunning &&= !this.isFinished;
    this.renderFrame(result);
  }

  getStatus() {
    if (this.isOffline) return ["Connection lost", "The run waits here, and goes on when feedgym explore answers again."];
    if (this.failure) return ["Failed", ""];
    if (this.isReplaying) return ["Catching up", "The run is being replayed up to here."];
    if (this.isRunning) return ["Running", ""];
    if (this.isStale) return ["Working", ""];
    if (this.isFinished) return ["Finished", "Reset starts a new run."];
    return [this.targetRound ? "Paused" : "Ready", ""];
  }

  renderControls() {
    sessionStorage.setItem(CONFIG_DIGEST + this.name, JSON.stringify({ spec: this.spec, targetRound: this.targetRound }));
    const [state, hint] = this.getStatus();
    setText(this.find(".state"), state);
    setText(this.find(".position"), `${this.formatPosition()} ${hint}`);
    setText(this.find(".play"), this.isRunning ? "Pause" : "Play");
    const isLoaded = this.frame.round_count < Infinity;
    for (const button of this.findAll(".play, .step")) {
      button.disabled = !isLoaded || this.isFinished || !this.isSeedValid();
    }
    this.find(".seed").disabled = this.targetRound > 0;
    this.find(".seed").ariaInvalid = !this.isSeedValid();
    this.find(".seed-error").hidden = this.isSeedValid();
    this.find(".failure").hidden = !this.failure;
    this.find(".failure details").hidden = !this.failure?.traceback;
    setText(this.find(".failure p"), this.failure?.failure ?? "");
    setText(this.find(".failure pre"), this.failure?.traceback ?? "");
    this.renderSpec();
  }
}

// Skip unchanged text, which a screen reader would announce again.
function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}
