// Sorting and filtering. Nothing in these scripts parses text as HTML, so a job's text stays text.
"use strict";

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat(2)) if (child) node.append(child);
  return node;
}

const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

/** Calls `view.onchange` whenever `view.shown`, the numbers of the rows in view, has changed. */
function enliven(box) {
  const body = box.querySelector("tbody");
  const rows = [...body.rows];
  const texts = rows.map((row) => [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase());
  const verdicts = [...new Set(rows.map((row) => row.dataset.verdict))];
  const search = html("input", { type: "search", placeholder: "Filter", "aria-label": `Filter the ${box.id}` });
  const choice = html("select", { "aria-label": "Verdict" },
    html("option", { value: "" }, "All verdicts"),
    verdicts.map((verdict) => html("option", {}, verdict)));
  const count = html("output");
  const view = { rows, shown: [], onchange() {} };
  let order = [...rows.keys()];

  function filter() {
    const words = search.value.toLowerCase().split(/\s+/);
    rows.forEach((row, i) => {
      const matches = words.every((word) => texts[i].includes(word));
      row.hidden = !matches || (choice.value !== "" && row.dataset.verdict !== choice.value);
    });
    view.shown = order.filter((i) => !rows[i].hidden);
    count.textContent = `${view.shown.length} of ${rows.length} ${box.id}`;
    view.onchange();
  }

  function sort(heading) {
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const keys = rows.map((row) => row.cells[heading.cellIndex])
      .map((cell) => ("order" in cell.dataset ? Number(cell.dataset.order) : cell.textContent.trim()));
    const { compare } = new Intl.Collator("en", { numeric: true });
    const difference = (a, b) => (typeof a === "number" ? a - b : compare(a, b));
    // Empty cells go last in both directions.
    order.sort((a, b) => (keys[a] === "") - (keys[b] === "") || sign * difference(keys[a], keys[b]));
    body.replaceChildren();
    for (const i of order) body.append(rows[i]);
    filter();
  }

  for (const heading of box.querySelectorAll("th")) {
    const label = heading.textContent;
    box.style.setProperty(`--heading-${heading.cellIndex + 1}`, JSON.stringify(`${label} `));
    heading.replaceChildren(html("button", {}, label));
    heading.onclick = () => sort(heading);
  }
  search.oninput = choice.onchange = filter;
  box.prepend(html("div", { class: "controls" }, search, choice, count));
  filter();
  return view;
}

const views = new Map([...document.querySelectorAll(".table")].map((box) => [box.id, enliven(box)]));
