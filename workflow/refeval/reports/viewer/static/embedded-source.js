// The samples of report.html. It holds every outcome, so counts are true, and a draw of the samples in full.
// The selection must be that of store/samples.py.
import { lists, splitsNamed } from "./address.js";

const ANSWERS_ON_A_CARD = 3;
const NO_MISTAKES = ["hit", "captioned", ""];
const NO_IOU = 255;
// As in store/exclusions.py: Thai, Japanese and Chinese put no space between words.
const LETTER = String.raw`(?![\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff])[\p{L}\p{N}]`;

function bytesOf(base64) {
  return Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
}

function unpacked(split, imageUrls) {
  const count = split.ids.length;
  const [outcomes, ious] = [split.outcomeCodes, split.iouCodes].map(bytesOf);
  for (const sample of Object.values(split.held)) sample.imageUrl = imageUrls[sample.imagePlace];
  return {
    ...split,
    rows: split.models.map((_, row) => row),
    outcome: (row, position) => split.outcomes[outcomes[row * count + position]],
    // Kept to half a hundredth, on the right side of each hundredth.
    iou: (row, position) => (ious[row * count + position] === NO_IOU ? NaN : ious[row * count + position] / 200),
  };
}

function imagesNamed(name, splits) {
  const images = splits.flatMap((split) => split.imageNames);
  const exact = images.filter((image) => image === name || image.split(/[/\\]/).at(-1) === name);
  return new Set(exact.length ? exact : images.filter((image) => image.toLowerCase().includes(name.toLowerCase())));
}

function caseless(text) {
  return text.normalize().toLowerCase().toUpperCase();
}

// Whole words. Of several with commas between them, any.
function wordPattern(text) {
  const isLetter = (character) => new RegExp(LETTER, "u").test(character);
  const whole = (words) => {
    const escaped = words.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+");
    return `${isLetter([...words][0]) ? `(?<!${LETTER})` : ""}${escaped}${isLetter([...words].at(-1)) ? `(?!${LETTER})` : ""}`;
  };
  const choices = caseless(text).split(",").map((words) => words.trim()).filter(Boolean);
  if (!choices.length) throw new Error("Search for a word, such as left, or several, such as left,right.");
  return new RegExp(choices.map(whole).join("|"), "u");
}

function isWrongForAll(split, position) {
  const models = split.rows.filter((row) => !split.baselines[row]);
  const outcomes = (models.length ? models : split.rows).map((row) => split.outcome(row, position));
  return !outcomes.includes("hit") && outcomes.some((name) => name !== "missing" && !NO_MISTAKES.includes(name));
}

function sampleMeets(split, position, { right, wrong, all_wrong: allWrong, group, id }, images) {
  const outcomeOf = (model) => split.outcome(split.models.indexOf(model), position);
  if (right && outcomeOf(right) !== "hit") return false;
  if (wrong && (NO_MISTAKES.includes(outcomeOf(wrong)) || (right && outcomeOf(wrong) === "missing"))) return false;
  if (allWrong && !isWrongForAll(split, position)) return false;
  if (group && !split.groupSets[split.groupSetOf[position]].includes(group)) return false;
  return (!id || split.ids[position] === id) && (!images || images.has(split.imageNames[split.imageOf[position]]));
}

function heldAnswer(split, row, position) {
  return split.held[position]?.answers.find((answer) => answer.model === split.models[row]);
}

function saidBy(answer) {
  return `${answer?.text ?? ""}\n${answer?.reasoning ?? ""}`.toLowerCase();
}

function answerMeets(split, row, position, filters) {
  const outcome = split.outcome(row, position);
  const iou = heldAnswer(split, row, position)?.iou ?? split.iou(row, position);
  if (!outcome) return false;
  if (filters.outcome && (filters.outcome === "mistakes" ? NO_MISTAKES.includes(outcome) : outcome !== filters.outcome)) return false;
  return (!filters.min_iou || iou >= Number(filters.min_iou)) && (!filters.max_iou || iou <= Number(filters.max_iou));
}

function meanIou({ split, position, rows }) {
  const ious = rows.map((row) => heldAnswer(split, row, position).iou).filter((iou) => iou != null);
  return ious.reduce((sum, iou) => sum + iou, 0) / ious.length;
}

// Unsorted, an exported selection keeps its order, and else those with an image come first.
function ordered(matches, sort) {
  const sign = sort === "iou" ? 1 : -1;
  const place = sort ? (match) => sign * meanIou(match) : ({ split, position }) => split.held[position].order ?? Number(!split.held[position].imageUrl);
  const placed = matches.map((match) => [Number.isNaN(place(match)) ? 2 : place(match), match]);
  return placed.sort(([first], [second]) => first - second).map(([, match]) => match);
}

// As `_rows_on_card` in server.py.
function modelsOnCard(split, position, rows, named, filters) {
  const chosen = filters.right && filters.wrong ? [] : split.models.filter((model) => lists(filters.cards, model));
  const wanted = [...new Set([...named, ...chosen])].filter((model) => split.outcome(split.models.indexOf(model), position));
  return wanted.length ? wanted : rows.slice(0, ANSWERS_ON_A_CARD).map((row) => split.models[row]);
}

function select(allSplits, filters) {
  const named = [...new Set([filters.right, filters.wrong, filters.model].filter(Boolean))];
  const splits = splitsNamed(allSplits, filters.split).filter(({ models }) => named.every((model) => models.includes(model)));
  const images = filters.image && imagesNamed(filters.image.normalize(), splits);
  const search = filters.search?.normalize().toLowerCase();
  const word = filters.word && wordPattern(filters.word);
  const meant = filters.model ?? filters.wrong ?? filters.right;
  const selection = { total: 0, isLowerBound: false, matches: [] };
  for (const split of splits) {
    const candidates = meant ? [split.models.indexOf(meant)] : split.rows;
    split.ids.forEach((_, position) => {
      if (!sampleMeets(split, position, filters, images)) return;
      let rows = candidates.filter((row) => answerMeets(split, row, position, filters));
      if (word && rows.length && !word.test(caseless(split.wordings[position]))) {
        selection.isLowerBound ||= !split.wordings[position] && !split.held[position];
        return;
      }
      if (search && rows.length && !split.wordings[position].toLowerCase().includes(search)) {
        selection.isLowerBound ||= !split.held[position]; // its answers are not here to be searched
        rows = rows.filter((row) => saidBy(heldAnswer(split, row, position)).includes(search));
      }
      if (!rows.length) return;
      selection.total += 1;
      if (split.held[position]) selection.matches.push({ split, position, rows, shown: modelsOnCard(split, position, rows, named, filters) });
    });
  }
  return { ...selection, matches: ordered(selection.matches, filters.sort) };
}

export function embeddedSource(data) {
  const splits = data.splits.map((split) => unpacked(split, data.imageUrls));
  const documentOf = ({ split, position, shown }) => ({ ...split.held[position], shown });
  const keyOf = (match) => match && { in: match.split.name, sample: match.split.ids[match.position] };
  return {
    async cards(filters, start, count) {
      const { matches, ...counts } = select(splits, filters);
      return { ...counts, held: matches.length, samples: matches.slice(start, start + count).map(documentOf) };
    },
    async sample(filters, key) {
      const split = splits.find(({ name }) => name === key.in);
      const position = split?.ids.indexOf(key.sample);
      if (!split?.held[position]) throw new Error("This file does not hold that sample. `refeval view` shows them all.");
      const { matches } = select(splits, filters);
      const rank = matches.findIndex((match) => match.split === split && match.position === position);
      if (rank < 0) return { sample: documentOf({ split, position, shown: modelsOnCard(split, position, split.rows, [], filters) }) };
      return { sample: documentOf(matches[rank]), rank, held: matches.length, previous: keyOf(matches[rank - 1]), next: keyOf(matches[rank + 1]) };
    },
  };
}
