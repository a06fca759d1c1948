import {call} from './api.js';
import {byId, compact, counted, element, number, show} from './dom.js';

const FIGURES = {
  tokens: 'Tokens',
  today: 'Tokens today',
  requests: 'Requests',
  prompt_tokens: 'Prompt tokens',
  completion_tokens: 'Answer tokens',
  errors: 'Errors',
  uncounted: 'Not exact',
};
const TILES = ['tokens', 'today', 'requests', 'errors'];
const COLORS = 6;  // the last is for all others
const FRESH_MS = 30000, PATIENCE_MS = 300000;
const NAMELESS = {model: '(refused)', group: '(no group)'};
const dayOf = seconds => new Date(seconds * 1000).toISOString().slice(0, 10);
let user, usage, asked, only = null;  // `only` is the user or the group that is looked into

// It is fetched only for this view, as it is large for an admin of many users.
export function showUsage(current = user) {
  const span = byId('days').value;
  user = current;
  if (asked?.span !== span || Date.now() - asked.endedAt > FRESH_MS) {
    load(asked = {span});
  }
  draw();
}

export function endUsage() {
  asked = usage = null;
}

async function load(asking) {
  let found;
  try {
    found = await (await call(`/usage.json?since=${asking.span}`, {signal: AbortSignal.timeout(PATIENCE_MS)})).json();
  } catch {
    asking.hasFailed = true;
  }
  asking.endedAt = Date.now();
  if (asked === asking) {
    const today = found && dayOf(found.time), tokens = row => row.prompt_tokens + row.completion_tokens;
    found?.rows.forEach(row => Object.assign(row, {tokens: tokens(row), today: row.day === today ? tokens(row) : 0}));
    usage = found ? {...found, span: asking.span} : usage;
    draw();
  }
}

function summed(rows, by) {
  const totals = new Map();
  for (const row of rows) {
    const name = by(row), total = totals.get(name) ?? {name, ...Object.fromEntries(Object.keys(FIGURES).map(key => [key, 0]))};
    Object.keys(FIGURES).forEach(key => total[key] += row[key]);
    totals.set(name, total);
  }
  return [...totals.values()].sort((a, b) => b.tokens - a.tokens);
}

const nameBy = by => row => row[by] ?? NAMELESS[by];

function lookInto(by, name) {
  [only, byId('by').value] = name === null ? [null, only.by] : [{by, name}, by === 'group' ? 'user' : 'model'];
  draw();
  scrollTo(0, 0);
}

function draw() {
  const by = byId('by').value, isThere = usage?.span === asked.span;
  const rows = isThere ? usage.rows.filter(row => !only || nameBy(only.by)(row) === only.name) : [];
  byId('usage-title').textContent = only ? `The usage of ${only.name}` : user.admin ? "The lab's usage" : 'Your usage';
  byId('everyone').hidden = !only;
  for (const option of [...byId('by').options].filter(one => ['user', 'group'].includes(one.value))) {
    option.hidden = option.disabled = !user.admin;
  }
  const note = asked.hasFailed ? 'The usage could not be fetched. It will be tried again.' : !isThere ? 'Loading…' : rows.length ? '' : 'There has been no request in that time.';
  byId('usage-note').textContent = note;
  byId('usage-note').hidden = !note;
  byId('usage-figures').hidden = !rows.length;
  if (rows.length) {
    const mark = [usage.time, usage.span, only], [total] = summed(rows, () => 'Total'), models = summed(rows, nameBy('model')).map(one => one.name);
    show(byId('usage-summary'), mark, () => [tiles(total), chart(rows, models)]);
    show(byId('usage-table'), [mark, by], () => table(summed(rows, nameBy(by)), total, by));
  }
}

function tiles(total) {
  return element('dl.tiles', {}, TILES.map(key => element('div.panel', {},
    element('dt.muted.small', {}, FIGURES[key]),
    element('dd', {title: number(total[key])}, compact(total[key])),
  )));
}

// Always by model, as sixty users have no colours that can be told apart.
function chart(rows, models) {
  const first = Math.floor(usage.since / 86400), count = Math.floor(usage.time / 86400) - first + 1;
  const days = Array.from({length: count}, (_, n) => dayOf((first + n) * 86400));
  const colorOf = row => Math.min(models.indexOf(nameBy('model')(row)), COLORS - 1);
  const names = models.length > COLORS ? [...models.slice(0, COLORS - 1), counted(models.length - COLORS + 1, 'other model')] : models;
  const stacks = days.map(day => summed(rows.filter(row => row.day === day), colorOf).sort((a, b) => a.name - b.name));
  const heights = stacks.map(parts => parts.reduce((sum, part) => sum + part.tokens, 0));
  const most = Math.max(...heights, 2), step = 10 ** Math.floor(Math.log10(most / 2)) * 2, top = Math.ceil(most / step) * step;
  const bars = stacks.map((parts, n) => element('div.day', {title: `${days[n]}: ${number(heights[n])} tokens`},
    parts.map(part => element(`div.color${part.name}`, {style: {height: `${100 * part.tokens / top}%`}})),
  ));
  const label = day => new Date(day).toLocaleDateString('en', {month: 'short', day: 'numeric', timeZone: 'UTC'});
  return element('section.panel', {},
    element('h2', {}, 'Tokens a day'),
    element('div.legend.small', {}, names.map((name, n) => element('span', {}, element(`span.swatch.color${n}`), name))),
    element('div.chart', {role: 'img', 'aria-label': 'Tokens a day. The table below has the figures.'},
      element('div.scale.muted.small', {}, [top, top / 2, 0].map(value => element('span', {}, compact(value)))),
      element('div.bars', {}, bars),
      element('div.dates.muted.small', {}, [days[0], days[days.length >> 1], days.at(-1)].map(day => element('span', {}, label(day)))),
    ),
  );
}

function table(groups, total, by) {
  const head = [by[0].toUpperCase() + by.slice(1), ...Object.values(FIGURES)].map(title => element('th', {scope: 'col'}, title));
  const line = (group, title) => element('tr', {},
    element('th', {scope: 'row', title: group.name}, title),
    Object.keys(FIGURES).map(key => element('td', {}, number(group[key]))),
  );
  const link = name => element('button.link', {id: `${by} ${name}`, type: 'button', onclick: () => lookInto(by, name)}, name);
  if (by === 'day') {
    groups.sort((a, b) => b.name.localeCompare(a.name));
  }
  return element('table', {},
    element('thead', {}, element('tr', {}, head)),
    element('tbody', {}, groups.map(group => line(group, ['user', 'group'].includes(by) ? link(group.name) : group.name))),
    element('tfoot', {}, line(total, total.name)),
  );
}

byId('days').onchange = byId('by').onchange = () => showUsage();
byId('everyone').onclick = () => lookInto(null, null);
