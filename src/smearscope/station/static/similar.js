// Shows a similarity search in the parts that the `similar` macro lays out.
import { $, attempt, make } from "./forms.js";
import { _ } from "./translate.js";

let latest = 0;

// `ask` takes the kind of distance. Gives whether there is something to show.
export async function showSimilar(ask) {
  const mine = ++latest;
  $("#similar-objects").hidden = true;
  $("#similar-by").onchange = () => showSimilar(ask);
  const found = await attempt(() => ask($("#similar-by").value), $("#similar"));
  if (!found || mine !== latest) return false;
  $("#query").src = `data:image/jpeg;base64,${found.query}`;
  $("#likeliest").textContent = found.likeliest
    ? _("Likeliest: {0}", [found.likeliest, found.likeliest_diagnosis].filter(Boolean).join(", "))
    : _("The atlas holds nothing from other cases yet.");
  $("#matches").replaceChildren(
    ...found.matches.map((each) => {
      const [figure, caption] = [make("figure"), make("figcaption")];
      const name = make(each.scan_id ? "a" : "span", { textContent: each.case_name, href: `/slides/${each.scan_id}` });
      const facts = [each.diagnosis, each.case_data, `distance ${each.distance.toFixed(2)}`].filter(Boolean).join(" · ");
      caption.append(make("b", { textContent: each.label }), make("br"), name, make("p", { className: "quiet", textContent: facts }));
      figure.append(make("img", { src: `/api/atlas/${each.id}/picture`, alt: "" }), caption);
      return figure;
    }),
  );
  $("#similar-objects").hidden = false;
  return true;
}
