import {badge, byId, element, gib, show} from './dom.js';

export function showHosts(hosts) {
  show(byId('host-list'), hosts, () => hosts.length
    ? [troubles(hosts), element('div.hosts', {}, hosts.map(host))]
    : element('p.panel.muted', {}, 'No host serves a model yet.'));
}

function troubles(hosts) {
  const found = hosts.flatMap(one => [
    ...(one.why ? [[one.name, one.why]] : []),
    ...one.problems.map(problem => [one.name, problem.message]),
    ...one.models.filter(model => ['failed', 'down'].includes(model.state)).map(model => [`${model.name} on ${one.name}`, model.why]),
  ]);
  return found.length > 0 && element('section.panel.trouble', {},
    element('h2', {}, 'Needs attention'),
    element('ul', {}, found.map(([what, why]) => element('li', {}, element('strong', {}, what), ' ', why))),
  );
}

function host(one) {
  const ours = one.models.map(model => model.name);
  return element('section.panel', {},
    element('div.row', {},
      element('h2', {}, one.name),
      one.state === 'ok' ? element('span.muted.small', {}, one.driver.version ? `driver ${one.driver.version}` : 'no driver') : badge(one.state),
    ),
    one.cards.map(each => card(each, ours)),
    element('ul.served', {}, one.models.map(model => element('li.row', {}, element('span', {}, model.name), badge(model.state)))),
  );
}

function card({index, name, state, memory, holders}, ours) {
  const title = element('span', {}, element('span.muted', {}, `${index ?? '?'} `), name?.replace(/^NVIDIA (GeForce )?/, '') ?? 'Unknown card');
  if (state !== 'ok' || !memory.total || memory.used === null) {
    return element('div.card.row', {}, title, element('span.badge.bad', {}, state === 'ok' ? 'no figures' : state));
  }
  const unlisted = memory.used - holders.reduce((sum, holder) => sum + (holder.memory ?? 0), 0);
  const parts = [...holders, ...(unlisted > 2 ** 28 ? [{name: 'not listed', memory: unlisted}] : [])];
  const color = holder => `color${holder.ours ? ours.indexOf(holder.name) % 5 : 5}`;
  return element('div.card', {},
    element('div.row', {}, title, element('span.muted.small.figure', {}, `${gib(memory.used)} of ${gib(memory.total)} GiB`)),
    element('div.meter', {'aria-hidden': true}, parts.map(part => element(`div.${color(part)}`, {style: {width: `${100 * (part.memory ?? 0) / memory.total}%`}}))),
    element('div.legend.small', {}, parts.length
      ? parts.map(part => element('span', {}, element(`span.swatch.${color(part)}`), `${part.name} ${part.memory ? gib(part.memory) : '?'} GiB`))
      : element('span.muted', {}, 'free')),
  );
}
