// It only hides and shows what is already on the page, which reads whole without it.
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

// On a narrow screen a table's rows become cards, in which each cell needs its heading.
for (const table of all("table")) {
  const headings = all("thead th", table).map((cell) => cell.textContent);
  for (const cell of all("td", table)) {
    if (cell.textContent.trim()) cell.dataset.heading = headings[cell.cellIndex];
  }
  table.classList.add("headed");
}

const pickers = all("#frontier [aria-controls]");
const showProgram = (id) => {
  for (const program of all(".program")) program.hidden = program.id !== id;
  for (const picker of pickers) picker.setAttribute("aria-pressed", picker.getAttribute("aria-controls") === id);
};
for (const picker of pickers) {
  picker.addEventListener("click", () => {
    showProgram(picker.getAttribute("aria-controls"));
    document.querySelector(".program:not([hidden]) h3").scrollIntoView({ block: "nearest" });
  });
}
showProgram(document.querySelector(".program:not([hidden])")?.id);

const section = document.querySelector("#transcripts");
if (section) {
  const form = section.querySelector("form");
  const { words, outcome, edge } = form.elements;
  const tasks = all(".task", section).map((task) => ({
    task,
    text: all(".said", task).map((part) => part.textContent).join("\n").toLowerCase(),
    turns: all(".turn", task).map((turn) => ({ turn, heard: JSON.parse(turn.dataset.heard) })),
  }));

  const filter = () => {
    const terms = [...words.value.toLowerCase().matchAll(/"([^"]+)"|[^\s"]+/g)].map((term) => term[1] ?? term[0]);
    const [sender, receiver] = edge.value.split(" -> ");
    for (const { task, text, turns } of tasks) {
      let carried = !edge.value;
      for (const { turn, heard } of turns) {
        const hears = turn.dataset.node === receiver && heard.includes(sender);
        turn.hidden = Boolean(edge.value) && !hears && turn.dataset.node !== sender;
        carried ||= hears;
      }
      const fits = ["", ...task.dataset.kinds.split(" ")].includes(outcome.value);
      task.hidden = !(carried && fits && terms.every((term) => text.includes(term)));
    }
    section.querySelector("output").value = all(".task:not([hidden])", section).length;
  };

  // The address holds the filter, so that it survives Back and a reload, and can be shared.
  const remember = () => {
    const address = new URL(location);
    address.search = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
    history.replaceState(null, "", address);
  };
  const asked = new URLSearchParams(location.search);
  for (const field of [words, outcome, edge]) field.value = asked.get(field.name) ?? "";
  filter();
  form.addEventListener("input", filter);
  form.addEventListener("input", remember);
  form.addEventListener("submit", (event) => event.preventDefault());
  addEventListener("hashchange", remember);

  const heard = new Set([...edge.options].map((option) => option.value));
  for (const arrow of all("#learned .edge")) {
    const name = arrow.textContent.replace(" ~> ", " -> ");
    if (!heard.has(name)) continue;
    arrow.classList.add("link");
    arrow.addEventListener("click", () => {
      edge.value = name;
      form.dispatchEvent(new Event("input"));
      section.querySelector(".task:not([hidden])")?.setAttribute("open", "");
      location.hash = "transcripts";
      section.scrollIntoView();
    });
  }
}
