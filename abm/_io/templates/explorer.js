// The agent explorer. A view is one learner's period: the agents who lead each of its rankings.
widgets.explorer = (root, data) => {
  const $ = (id) => root.querySelector(`#${id}`);
  const state = { group: "", sort: null, descending: true, open: null };
  const label = (name) => data.labels[name] ?? name;

  // A view's tiers are its possible treatments, lowest first. To get in is to get any but the first.
  const yesOrNo = (view) => view.tiers.join() === "0,1";
  const heading = (name, view) => (name === "treatment" && yesOrNo(view) ? "Got in" : label(name));

  function cell(agent, name, view) {
    if (name === "agent") return String(agent.agent);
    if (name === "treatment" && yesOrNo(view)) return agent.treatment ? "yes" : "no";
    return show(agent[name]);
  }

  // Tables are stored as columns, and a column that is the same in every row as a single value.
  function rowsOf(columns, key) {
    const entries = Object.entries(columns);
    const row = (index) => entries.map(([name, values]) => [name, Array.isArray(values) ? values[index] : values]);
    return [columns[key]].flat().map((_, index) => Object.fromEntries(row(index)));
  }
  const agentsOf = (view) => (view.byId ??= new Map(rowsOf(view.columns, "agent").map((row) => [row.agent, row])));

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
    const learner = choose("learner", data.views.map((view) => view.learner), data.learner);
    const views = data.views.filter((view) => view.learner === learner);
    const period = choose("period", views.map((view) => view.period), views.at(-1).period);
    return views.find((view) => String(view.period) === period);
  }

  function header(name, view, rankings) {
    const kind = { scope: "col", class: name === "group" ? "" : "number" };
    if (!rankings[name]) return html("th", kind, heading(name, view));
    const button = html("button", { type: "button", id: `sort-${name}` }, heading(name, view));
    button.onclick = () => {
      state.descending = state.sort === name ? !state.descending : name !== "agent";
      state.sort = name;
      render();
      $(button.id).focus();
    };
    const order = state.descending ? "descending" : "ascending";
    return html("th", state.sort === name ? { ...kind, "aria-sort": order } : kind, button);
  }

  function describeList(view, group, listed) {
    const among = group ? view.groups[group] : view.among;
    const whole = view.among === view.of;
    const whom = `${whole ? "all " : "the "}${show(among)} ${whole ? "" : "stored "}agents${group && ` of the group ${group}`}`;
    const order = `${state.descending ? "highest" : "lowest"} ${state.sort === "agent" ? "number" : label(state.sort).toLowerCase()}`;
    const sample = whole ? "" : ` The period had ${show(view.of)} agents, and the others may rank higher.`;
    const random = state.sort === "agent" && !data.returning ? " Numbers are given at random, so these are a random sample." : "";
    return `The ${listed} with the ${order}, of ${whom} in period ${view.period} under ${view.learner}.${sample}${random}`;
  }

  // The agent to show: the one who was open, if this view has that very person. If not, say so.
  function follow(view, first) {
    const before = state.open;
    if (!before) return [first, ""];
    const samePeople = data.returning || before.period === view.period;
    if (samePeople && agentsOf(view).has(before.id)) return [agentsOf(view).get(before.id), ""];
    const why = samePeople ? `Agent ${before.id} is not ${view.among === view.of ? "there" : "among those stored"} in period ${view.period}` : "Each period brings new people";
    return [first, `${why}, so this is somebody else.`];
  }

  function render() {
    const view = currentView();
    const groups = Object.keys(view.rankings).sort();
    const group = choose("group", groups);
    $("group").parentNode.hidden = groups.length < 2;
    const rankings = view.rankings[group];
    if (group && group !== state.group) state.open = null; // a group opens with one of its own
    state.group = group;
    if (!rankings[state.sort]) [state.sort, state.descending] = [data.sort, true];
    const agents = rankings[state.sort][state.descending ? 0 : 1].map((id) => agentsOf(view).get(id));
    const names = data.listed.filter((name) => name in view.columns);

    // The list is one stop for the Tab key, and the arrow keys move within it.
    const buttons = agents.map((agent) => html("button", { type: "button" }, String(agent.agent)));
    const rows = agents.map((agent, index) => {
      const content = (name) => (name === "agent" ? buttons[index] : cell(agent, name, view));
      const row = html("tr", {}, ...names.map((name) => html("td", { class: name === "group" ? "" : "number" }, content(name))));
      row.onclick = () => open(agent, "");
      row.onkeydown = (event) => {
        const target = { ArrowDown: index + 1, ArrowUp: index - 1, Home: 0, End: agents.length - 1 }[event.key];
        if (!agents[target]) return;
        event.preventDefault();
        open(agents[target], "");
        buttons[target].focus();
      };
      return row;
    });
    function open(agent, notice) {
      state.open = { id: agent.agent, period: view.period };
      const place = agents.indexOf(agent);
      rows.forEach((row, index) => row.setAttribute("aria-current", index === place));
      buttons.forEach((button, index) => (button.tabIndex = index === Math.max(place, 0) ? 0 : -1));
      $("story").replaceChildren(notice && html("p", { class: "warning" }, notice), ...story(agent, view));
      $("history").replaceChildren(...history(agent, view));
    }
    $("agents").tHead.replaceChildren(html("tr", {}, ...names.map((name) => header(name, view, rankings))));
    $("agents").tBodies[0].replaceChildren(...rows);
    $("count").textContent = describeList(view, group, agents.length);
    open(...follow(view, agents[0]));
  }

  function narrate(agent, view) {
    const { score, honest_score: honest, cutoff, treatment, cost, gain } = agent;
    const said = [];
    if (agent.opted_out) return "Chose not to take part.";
    if (agent.manipulation > 0) {
      const price = cost == null ? "" : `, at a cost of ${show(cost)}`;
      said.push(`Moved a distance of ${show(agent.manipulation)} from the truth${price}.`);
      said.push(`That took the score from ${show(honest)} to ${show(score)}.`);
    } else if (Object.keys(agent).some((name) => name.startsWith("true_"))) {
      said.push(`Reported the truth, and scored ${show(score)}.`);
    }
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
    for (const name of Object.keys(agent).filter((name) => /^outcome(_|$)/.test(name))) {
      said.push(`The ${name.replace("_", " ")} was ${show(agent[name])}.`);
    }
    if (gain != null && agent.manipulation > 0) {
      said.push(`Expected utility ${gain < 0 ? "fell" : "rose"} by ${show(Math.abs(gain))}, net of the cost.`);
    }
    return said.join(" ");
  }

  // The agent's move along the line of scores, over a bar for the middle of everybody's scores.
  function scoreLine(agent, view) {
    const marked = [agent.honest_score, agent.score, agent.cutoff];
    const [honest, score, cutoff] = marked;
    const all = [...view.middle, ...marked].filter(Number.isFinite);
    const [low, high] = [Math.min(...all), Math.max(...all)];
    if (![honest, score].every(Number.isFinite) || !(high > low)) return [];
    const x = (value) => 10 + (340 * (value - low)) / (high - low);
    const along = (from, to, kind) => svg("line", { x1: x(from), x2: x(to), y1: 30, y2: 30, class: kind });
    const mark = (name, value, y) => {
      const anchor = x(value) < 50 ? "start" : x(value) > 310 ? "end" : "middle";
      return svg("text", { x: x(value), y, "text-anchor": anchor }, `${name} ${show(value)}`);
    };
    const parts = view.middle.every(Number.isFinite) ? [along(...view.middle, "crowd")] : [];
    if (Number.isFinite(cutoff)) {
      parts.push(svg("line", { x1: x(cutoff), x2: x(cutoff), y1: 17, y2: 56, class: "cutoff" }), mark("cutoff", cutoff, 67));
    }
    if (honest !== score) {
      parts.push(along(honest, score, "move"), svg("circle", { cx: x(honest), cy: 30, r: 4.5, class: "honest" }));
      parts.push(mark("honest", honest, 52));
    }
    parts.push(svg("circle", { cx: x(score), cy: 30, r: 4.5 }), mark("score", score, 13));
    const viewBox = `0 0 360 ${Number.isFinite(cutoff) ? 72 : 56}`;
    return [
      svg("svg", { viewBox, class: "scores", role: "img", "aria-label": "The score among the others'" }, ...parts),
      html("p", { class: "caption" }, "The grey bar holds the middle 80% of the period's scores."),
    ];
  }

  function table(headers, rows) {
    const line = (tag, cells) => html("tr", {}, ...cells.map((value, i) => html(tag, { class: i ? "number" : "" }, show(value))));
    const body = html("tbody", {}, ...rows.map((row) => line("td", row)));
    return html("div", { class: "scroll" }, html("table", {}, html("thead", {}, line("th", headers)), body));
  }
  const titled = (title, headers, rows) => (rows.length ? [html("h4", {}, title), table(headers, rows)] : []);

  function underEachLearner(agent, view) {
    const names = ["manipulation", "score", "treatment", "gain"].filter((name) => name in view.columns);
    const rows = data.views
      .filter((other) => other.period === view.period && agentsOf(other).has(agent.agent))
      .map((other) => [other.learner, ...names.map((name) => cell(agentsOf(other).get(agent.agent), name, other))]);
    const headers = ["Learner", ...names.map((name) => heading(name, view))];
    return rows.length > 1 ? titled("The same person under each learner", headers, rows) : [];
  }

  // Every period that a returning agent was there.
  function history(agent, view) {
    const stay = data.stays[view.learner]?.[agent.agent];
    if (!stay) return [];
    const rows = rowsOf(stay, "period");
    const periods = rows.map((row) => row.period);
    const names = Object.keys(stay).filter((name) => name !== "period");
    const [arrived, last] = [Math.floor(agent.agent / view.of) + 1, periods.at(-1)];
    const whole = periods.length === last - arrived + 1 && !data.gaps.includes(last);
    const end = last === data.periods ? "was still there at the end of the run" : `left after period ${last}`;
    const said = whole
      ? `Arrived in period ${arrived}, and ${end}.`
      : `Arrived in period ${arrived}. This page holds only ${periods.length} of the periods of the stay.`;
    const drawn = names.filter((name) => /^(type_|outcome)/.test(name) && Array.isArray(stay[name]));
    const line = (name) => ({ title: label(name), lines: [{ colour: "#0b6fb8", x: periods, y: stay[name] }] });
    const cells = rows.map((row) => [row.period, ...names.map((name) => cell(row, name, view))]);
    const stayed = table(["Period", ...names.map((name) => heading(name, view))], cells);
    stayed.tabIndex = 0;
    return [
      html("h3", {}, `History of agent ${agent.agent} under ${view.learner}`),
      html("p", {}, said),
      html("div", { class: "panels" }, ...drawn.map((name) => html("div", {}, chart(line(name), 170)))),
      stayed,
    ];
  }

  function story(agent, view) {
    const after = (prefix) => Object.keys(agent).filter((name) => name.startsWith(prefix)).map((name) => name.slice(prefix.length));
    const pairs = (left, right) => after(left).map((name) => [label(left + name), agent[left + name], agent[right + name]]);
    const type = after("type_").map((name) => `${name} = ${show(agent[`type_${name}`])}`).join(", ");
    const who = `Agent ${agent.agent}${data.returning ? " in" : " of"} period ${view.period}`;
    return [
      html("h3", {}, data.listed.includes("group") ? `${who} · ${agent.group}` : who),
      html("p", { id: "told" }, narrate(agent, view)),
      ...scoreLine(agent, view),
      html("p", { class: "caption" }, `Private type, which the planner never sees: ${type || "none"}.`),
      ...titled("Features", ["Feature", "True", "Reported"], pairs("true_", "report_")),
      ...titled("The rule", ["Parameter", "Offered", "Believed"], pairs("offer_", "belief_")),
      ...underEachLearner(agent, view),
    ];
  }

  for (const id of ["learner", "period", "group"]) $(id).onchange = render;
  render();
};
