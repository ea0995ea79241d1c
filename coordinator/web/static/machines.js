// Nodes, pools and worker pools.

import { h } from "./dom.js";
import { orderButton } from "./orders.js";
import { empty, meter, panel, pill, sentence, table } from "./parts.js";
import { duration, number } from "./words.js";

const NODES_SHOWN = 20;
const why = (own) => sentence(own.reasons.map((each) => each.text).join(" "));

export function machines(page, { nodes, pools, worker_pools: workers }) {
  const named = (all) => Object.entries(all).map(([name, own]) => ({ name, ...own }));
  const sorted = [...nodes].sort((one, other) => (one.state === "ok") - (other.state === "ok"));
  const rest = sorted.slice(NODES_SHOWN);
  return h("div.stack",
    panel("Nodes", null,
      nodes.length
        ? nodeTable(page, sorted.slice(0, NODES_SHOWN))
        : empty("No agent reports", "Processes and Spark drivers need one: `tidegate agent`. Kubernetes workloads do not."),
      rest.length > 0 && h("details", h("summary", `${number(rest.length)} more`), nodeTable(page, rest))),
    named(pools).length > 0 && panel("Pools", null, poolTable(named(pools))),
    named(workers).length > 0 && panel("Worker pools", null, workerTable(named(workers))));
}

function nodeTable(page, nodes) {
  const share = (value) => meter(value, `${Math.round(100 * value)}%`);
  return table([
    ["Node", (each) => h("b", each.name)],
    ["State", (each) => [pill(each.state), each.problem && h("small.problem", each.problem)]],
    ["Pool", (each) => each.pool ?? "–"],
    ["Zone", (each) => each.zone ?? "–"],
    ["Units", (each) => meter(each.units_used / each.units, `${each.units_used} of ${each.units}`)],
    ["CPU", (each) => share(each.cpu)],
    ["Memory", (each) => share(each.memory)],
    ["Runs", (each) => Object.entries(each.processes).map(([what, many]) => `${what} ×${many}`).join(", ") || "–"],
    [">", (each) => orderButton(page, "drain", each.name, "small")],
  ], nodes);
}

function poolTable(pools) {
  const at = (pool, ...stages) => Object.values(pool.nodes).filter((node) => stages.includes(node.stage)).length;
  return table([
    ["Pool", (each) => h("b", each.name)],
    [">Ready", (each) => at(each, "ready")],
    [">Coming", (each) => at(each, "coming") + each.launching],
    [">Leaving", (each) => at(each, "draining", "terminating")],
    [">Cost an hour", (each) => each.cost.toFixed(2)],
    ["Why", why],
  ], pools);
}

function workerTable(pools) {
  const wait = (own) => `${duration(own.wait)} of ${duration(own.max_wait)}`;
  return table([
    ["Worker pool", (each) => h("b", each.name)],
    [">Waiting", (each) => number(each.wait == null ? null : each.waiting)],
    [">Longest wait", (each) => h("span", { class: each.wait > each.max_wait && "problem" }, wait(each))],
    [">Busy workers", (each) => `${number(each.busy)} of ${number(each.workers)}`],
    [">Units", (each) => number(each.units)],
    ["Why", why],
  ], pools);
}
