// The result for one formula.
import { linkTo, remember } from "./address.js";
import { MOST_CANDIDATES, showCandidates } from "./candidates.js";
import { showCell } from "./cell.js";
import { offerCopies } from "./copying.js";
import { byId, element } from "./dom.js";
import { setDefaultTarget } from "./form.js";
import { ask } from "./service.js";
import { showStructure } from "./structure.js";
import { forPeople } from "./wording.js";

// `open` goes to another state. `announce` tells screen readers what is now shown.
export async function showResult(state, { signal, open, announce }) {
  const request = { ...state.fields, top_k: MOST_CANDIDATES };
  const reply = await ask("predict", request, { signal });
  if (!request.target) setDefaultTarget(reply.target);

  function choose(candidate) {
    const chosen = { ...state, candidate };
    const cell = showCell(reply, candidate);
    showStructure(state.fields, cell, reply.candidates);
    remember(chosen, { replace: true });
    offerCopies({ request, candidate: reply.candidates.length ? candidate : undefined, link: linkTo(chosen) });
    const edges = ["a", "b", "c"].map((name) => `${name} = ${cell[name].toFixed(3)} Å`).join(", ");
    const warnings = reply.warnings.map(forPeople).join(" ");
    announce(`${byId("title").textContent}. ${edges}. ${warnings}`);
  }

  byId("warnings").replaceChildren(...reply.warnings.map((text) => element("li", {}, forPeople(text))));
  byId("whole-cell").hidden = Boolean(request.z) || reply.inferred.includes("z");
  byId("infer-z").onclick = () => open({ fields: { ...state.fields, z: "auto" } });
  const first = reply.candidates[state.candidate - 1] ? state.candidate : 1;
  showCandidates(reply.candidates, first, choose);
  byId("result").hidden = false;
  choose(first);
}
