// The agent explorer. Data reaches the page only as text nodes, never as markup.
(() => {
  "use strict";
  const $ = (id) => document.getElementById(id);
  const data = JSON.parse($("explorer-data").textContent);
  const LISTED = {
    agent: "Agent",
    group: "Group",
    manipulation: "Distance moved",
    honest_score: "Honest score",
    score: "Score",
    treatment: "Treatment",
    outcome: "Outcome",
    cost: "Cost",
    gain: "Gain",
  };
  const state = { sort: "manipulation", descending: true, agent: null };

  function fill(node, attributes, children) {
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    node.append(...children);
    return node;
  }
  const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
  const svg = (tag, attributes, ...children) =>
    fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

  function show(value) {
    if (value == null) return "n/a";
    if (typeof value !== "number") return String(value);
    const size = Math.abs(value);
    const digits = size >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 4 };
    const text = size && size < 1e-4 ? value.toExponential(1) : value.toLocaleString("en", digits);
    return text.replaceAll("-", "−");
  }

  // A view's tiers are its possible treatments, lowest first. To get in is to get any but the first.
  const yesOrNo = (view) => view.tiers.join() === "0,1";
  const heading = (name, view) => (name === "treatment" && yesOrNo(view) ? "Got in" : LISTED[name]);

  function cell(agent, name, view) {
    if (name === "agent") return String(agent.agent);
    if (name === "treatment" && yesOrNo(view)) return agent.treatment ? "yes" : "no";
    return show(agent[name]);
  }

  // A view stores columns; one that is the same for everybody is a single value.
  function agentsOf(view) {
    const columns = Object.entries(view.columns);
    view.agents ??= Array.from({ length: view.size }, (_, row) =>
      Object.fromEntries(columns.map(([name, all]) => [name, Array.isArray(all) ? all[row] : all])),
    );
    return view.agents;
  }

  // Offers `values` in a menu, keeps the choice if it still exists, and returns it.
  function choose(id, values, fallback = values[0]) {
    const menu = $(id);
    const options = [...new Set(values.map(String))];
    const chosen = menu.length && options.includes(menu.value) ? menu.value : String(fallback);
    menu.replaceChildren(...options.map((value) => html("option", { value }, value || "all")));
    menu.value = chosen;
    return chosen;
  }

  function currentView() {
    let views = data.views;
    for (const key of ["point", "learner", "period"]) {
      const values = views.map((view) => view[key]);
      const usual = { learner: values.find((name) => name === data.learner), period: values.at(-1) };
      const chosen = choose(key, values, usual[key]);
      views = views.filter((view) => String(view[key]) === chosen);
    }
    return views[0];
  }

  function compare(one, other) {
    const [a, b] = [one[state.sort], other[state.sort]];
    if (a == null || b == null) return (a == null) - (b == null); // missing values last
    return (a < b ? -1 : a > b ? 1 : 0) * (state.descending ? -1 : 1);
  }

  function header(name, view) {
    const button = html("button", { type: "button", id: `sort-${name}` }, heading(name, view));
    button.onclick = () => {
      state.descending = state.sort !== name || !state.descending;
      state.sort = name;
      render();
      $(button.id).focus();
    };
    const order = state.descending ? "descending" : "ascending";
    const sorted = state.sort === name ? { "aria-sort": order } : {};
    return html("th", { scope: "col", class: name === "group" ? "" : "number", ...sorted }, button);
  }

  function render() {
    const view = currentView();
    const everybody = agentsOf(view);
    const groups = [...new Set(everybody.map((agent) => agent.group))].sort();
    const group = choose("group", ["", ...groups]);
    $("point").parentNode.hidden = !view.point;
    $("group").parentNode.hidden = groups.length < 2;
    const agents = everybody.filter((agent) => !group || agent.group === group).sort(compare);
    const names = Object.keys(LISTED).filter(
      (name) => name in view.columns && (name !== "group" || groups.length > 1),
    );

    const rows = agents.map((agent) => {
      const cells = names.map((name) => {
        const text = cell(agent, name, view);
        const content = name === "agent" ? html("button", { type: "button" }, text) : text;
        return html("td", { class: name === "group" ? "" : "number" }, content);
      });
      const row = html("tr", {}, ...cells);
      row.onclick = () => {
        state.agent = agent.agent;
        open(agent);
      };
      return row;
    });
    function open(agent) {
      rows.forEach((row, index) => row.setAttribute("aria-current", agents[index] === agent));
      $("story").replaceChildren(...story(agent, view));
    }
    $("agents").tHead.replaceChildren(html("tr", {}, ...names.map((name) => header(name, view))));
    $("agents").tBodies[0].replaceChildren(...rows);
    $("count").textContent = `${show(agents.length)} of this period's ${show(view.of)} agents, in replicate ${view.replicate}.`;
    open(agents.find((agent) => agent.agent === state.agent) ?? agents[0]);
  }

  function narrate(agent, view) {
    const { score, honest_score: honest, cutoff, treatment, cost, gain } = agent;
    const said = [];
    if (agent.manipulation > 0) {
      const price = cost == null ? "" : `, at a cost of ${show(cost)}`;
      said.push(`Moved a distance of ${show(agent.manipulation)} from the truth${price}.`);
      said.push(`That took the score from ${show(honest)} to ${show(score)}.`);
    } else said.push(`Reported the truth, and scored ${show(score)}.`);
    if (view.tiers.length) {
      const gotIn = treatment > view.tiers[0];
      let verdict = gotIn ? "got in" : "did not get in";
      if (agent.manipulation > 0) {
        if (gotIn && honest < cutoff) verdict += ", which the truth would not have done";
        if (honest > cutoff) verdict += `, ${gotIn ? "as" : "though"} the truth would have`;
      }
      said.push(`Against a ${view.tiers.length > 2 ? "lowest " : ""}cutoff of ${show(cutoff)}, ${verdict}.`);
      const expected = agent.expected_cutoff ?? cutoff;
      if (expected !== cutoff) said.push(`Had expected a cutoff of ${show(expected)}.`);
    }
    if (!yesOrNo(view)) said.push(`The treatment was ${show(treatment)}.`);
    said.push(agent.outcome == null ? "No outcome was seen." : `The outcome was ${show(agent.outcome)}.`);
    if (gain != null && agent.manipulation > 0) {
      said.push(`Expected utility ${gain < 0 ? "fell" : "rose"} by ${show(Math.abs(gain))}, net of the cost.`);
    }
    return said.join(" ");
  }

  // The agent's move along the line of scores, among everybody else's scores.
  function scoreLine(agent, everybody) {
    const marked = [agent.honest_score, agent.score, agent.cutoff];
    const all = [...everybody.map((other) => other.score), ...marked].filter(Number.isFinite);
    const [low, high] = [Math.min(...all), Math.max(...all)];
    const x = (score) => (high > low ? 10 + (340 * (score - low)) / (high - low) : 180);
    const tick = (score, y1, y2, kind) => svg("line", { x1: x(score), x2: x(score), y1, y2, class: kind });
    const label = (name, score, y) => {
      const anchor = x(score) < 50 ? "start" : x(score) > 310 ? "end" : "middle";
      return svg("text", { x: x(score), y, "text-anchor": anchor }, `${name} ${show(score)}`);
    };
    const [honest, score, cutoff] = marked;
    if (![honest, score].every(Number.isFinite)) return "";
    const parts = everybody.filter((o) => Number.isFinite(o.score)).map((o) => tick(o.score, 22, 38, "crowd"));
    if (Number.isFinite(cutoff)) parts.push(tick(cutoff, 17, 56, "cutoff"), label("cutoff", cutoff, 67));
    if (honest !== score) {
      parts.push(svg("line", { x1: x(honest), x2: x(score), y1: 30, y2: 30, class: "move" }));
      parts.push(svg("circle", { cx: x(honest), cy: 30, r: 4.5, class: "honest" }), label("honest", honest, 52));
    }
    parts.push(svg("circle", { cx: x(score), cy: 30, r: 4.5 }), label("score", score, 13));
    const viewBox = `0 0 360 ${Number.isFinite(cutoff) ? 72 : 56}`;
    return svg("svg", { viewBox, role: "img", "aria-label": "The score among the others'" }, ...parts);
  }

  function table(title, headers, rows) {
    if (!rows.length) return [];
    const line = (tag, cells) =>
      html("tr", {}, ...cells.map((value, i) => html(tag, { class: i ? "number" : "" }, show(value))));
    const body = html("tbody", {}, ...rows.map((row) => line("td", row)));
    const whole = html("table", {}, html("thead", {}, line("th", headers)), body);
    return [html("h4", {}, title), html("div", { class: "scroll" }, whole)];
  }

  // The same agent in the views that differ from this one only in `key`.
  function elsewhere(title, key, agent, view) {
    const same = ["point", "replicate", "learner", "period"].filter((other) => other !== key);
    const names = ["manipulation", "score", "treatment", "gain"].filter((name) => name in view.columns);
    const rows = data.views
      .filter((other) => same.every((name) => other[name] === view[name]))
      .map((other) => [other[key], agentsOf(other).find((each) => each.agent === agent.agent)])
      .filter(([, found]) => found)
      .map(([label, found]) => [label, ...names.map((name) => cell(found, name, view))]);
    return rows.length > 1 ? table(title, [key, ...names.map((name) => heading(name, view).toLowerCase())], rows) : [];
  }

  function story(agent, view) {
    const after = (prefix) =>
      Object.keys(agent).filter((name) => name.startsWith(prefix)).map((name) => name.slice(prefix.length));
    const pairs = (left, right) => after(left).map((name) => [name, agent[left + name], agent[right + name]]);
    const type = after("type_").map((name) => `${name} = ${show(agent[`type_${name}`])}`).join(", ");
    return [
      html("h3", {}, `Agent ${agent.agent}${$("group").parentNode.hidden ? "" : ` · ${agent.group}`}`),
      html("p", {}, narrate(agent, view)),
      scoreLine(agent, agentsOf(view)),
      html("p", { class: "caption" }, `Private type: ${type || "none"}.`),
      ...table("Features", ["feature", "true", "reported"], pairs("true_", "report_")),
      ...table("The rule", ["parameter", "offered", "believed"], pairs("offer_", "belief_")),
      ...elsewhere("The same agent under each learner", "learner", agent, view),
      ...(view.returning ? elsewhere("History", "period", agent, view) : []),
    ];
  }

  for (const id of ["point", "learner", "period", "group"]) $(id).onchange = render;
  render();
})();
