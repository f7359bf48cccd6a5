// Filters the transcripts. It only hides and shows what is already on the page.
const section = document.querySelector("#transcripts");
if (section) {
  const form = section.querySelector("form");
  const { words, outcome, edge } = form.elements;

  const filter = () => {
    const sender = edge.value.split(" -> ")[0];
    let shown = 0;
    for (const task of section.querySelectorAll(".task")) {
      let carried = !edge.value;
      for (const turn of task.querySelectorAll(".turn")) {
        const hears = JSON.parse(turn.dataset.edges).includes(edge.value);
        turn.hidden = Boolean(edge.value) && !hears && turn.dataset.node !== sender;
        carried ||= hears;
      }
      task.hidden = !(
        carried &&
        [task.dataset.outcome, ""].includes(outcome.value) &&
        task.textContent.toLowerCase().includes(words.value.toLowerCase())
      );
      shown += !task.hidden;
    }
    section.querySelector("output").value = shown;
  };
  form.addEventListener("input", filter);
  form.addEventListener("submit", (event) => event.preventDefault());

  for (const arrow of document.querySelectorAll("#learned .edge")) {
    const name = arrow.textContent.replace(" ~> ", " -> ");
    if (![...edge.options].some((option) => option.value === name)) continue;
    arrow.classList.add("link");
    arrow.addEventListener("click", () => {
      edge.value = name;
      filter();
      section.querySelector(".task:not([hidden])")?.setAttribute("open", "");
      section.scrollIntoView();
    });
  }
}
