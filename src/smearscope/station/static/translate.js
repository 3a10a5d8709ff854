// Translates text as translation/translator.py does, with the catalogue that the page has loaded.

const { messages = {}, patterns = [], breaks, most_breaks: mostBreaks } = globalThis.CATALOGUE ?? {};
const exact = new Map(Object.entries(messages));
const VALUE = /\{(\d+)(:t)?\}/g;

// Gives a script's own message with `values` filled in, or translates English that the station sent.
export function _(text, ...values) {
  if (values.length) return (exact.get(text) ?? text).replace(VALUE, (place, index) => values[index]);
  if (!text || !exact.size) return text;
  if (text.includes("\n")) return text.split("\n").map((line) => _(line)).join("\n");
  if (text.match(new RegExp(breaks, "g"))?.length > mostBreaks) return exact.get(text) ?? text;
  const [known, possible] = [new Map(), patterns.filter(([, longestPart]) => text.includes(longestPart))];

  // Gives how many characters of a part the messages account for, and its translation.
  function best(part) {
    if (exact.has(part)) return [part.length, exact.get(part)];
    if (known.has(part)) return known.get(part);
    const readings = [[0, part]];
    for (const { 0: cut, index } of part.matchAll(new RegExp(breaks, "g"))) {
      const [left, right] = [best(part.slice(0, index)), best(part.slice(index + cut.length))];
      readings.push([left[0] + right[0], left[1] + cut + right[1]]);
    }
    for (let [expression, , size, translation] of possible) {
      const found = part.match(`^${expression}$`)?.slice(1);
      if (!found) continue;
      translation = translation.replace(VALUE, (place, index, isTranslated) => {
        const [more, value] = isTranslated ? best(found[index]) : [0, found[index]];
        size += more;
        return value;
      });
      readings.push([size, translation]);
    }
    known.set(part, readings.reduce((one, other) => (other[0] > one[0] ? other : one)));
    return known.get(part);
  }
  return best(text)[1];
}
