import {badge, byId, element, gib, moment, show} from './dom.js';

export function showHosts(hosts) {
  show(byId('host-list'), hosts, () => hosts.length
    ? [troubles(hosts), element('div.hosts', {}, hosts.map(host))]
    : element('p.panel.muted', {}, 'No host serves a model yet.'));
}

function troubles(hosts) {
  const found = hosts.flatMap(one => [
    ...(one.why ? [[one.name, one.why]] : []),
    ...one.problems.map(problem => [one.name, problem.message]),
    ...one.models.filter(model => model.is_faulty).map(model => [`${model.name} on ${one.name}`, model.why]),
  ]);
  return found.length > 0 && element('section.panel.trouble', {},
    element('h2', {}, 'Needs attention'),
    element('ul', {}, found.map(([what, why]) => element('li', {}, element('strong', {}, what), ' ', why))),
  );
}

function host(one) {
  const served = model => element('li.row', {},
    element('span', {}, model.name, model.running > 0 && element('span.muted.small', {}, ` ${model.running}${model.places ? ` of ${model.places}` : ''} in use`)),
    badge(model.state, model.is_faulty),
  );
  return element('section.panel', {},
    element('div.row', {},
      element('h2', {}, one.name),
      one.state === 'ok' ? element('span.muted.small', {}, one.driver.version ? `driver ${one.driver.version}` : 'no driver') : badge(one.state),
    ),
    one.cards.map(each => card(each, one.models)),
    element('ul.served', {}, one.models.map(served)),
  );
}

function card({index, name, state, memory, holders, models = [], load, temperature, power, loan}, all) {
  const title = element('span', {}, element('span.muted', {}, `${index ?? '?'} `), name?.replace(/^NVIDIA (GeForce )?/, '') ?? 'Unknown card');
  const absent = all.filter(model => models.includes(model.name) && !holders.some(holder => holder.ours && holder.name === model.name));
  const planned = absent.map(model => element('span.muted', {}, `${model.name} (${model.state})`));
  if (state !== 'ok' || !memory.total || memory.used === null) {
    return element('div.card', {},
      element('div.row', {}, title, badge(['ok', 'unknown'].includes(state) ? 'no figures' : state)),
      element('div.legend.small', {}, planned));
  }
  const unlisted = memory.used - holders.reduce((sum, holder) => sum + (holder.memory ?? 0), 0);
  const parts = [...holders, ...(unlisted > 2 ** 28 ? [{name: 'not listed', memory: unlisted}] : [])];
  const color = holder => `color${holder.ours ? all.findIndex(model => model.name === holder.name) % 5 : 5}`;
  const label = part => `${part.user ? `${part.user}: ` : ''}${part.name} ${part.memory ? gib(part.memory) : '?'} GiB`;
  const readings = [[load, 100, '% load'], [temperature, 1, ' °C'], [power, 1, ' W']].filter(([value]) => Number.isFinite(value));
  return element('div.card', {},
    element('div.row', {}, title, element('span.muted.small.figure', {}, `${gib(memory.used)} of ${gib(memory.total)} GiB`)),
    element('div.meter', {'aria-hidden': true}, parts.map(part => element(`div.${color(part)}`, {style: {width: `${100 * (part.memory ?? 0) / memory.total}%`}}))),
    element('div.legend.small', {},
      parts.map(part => element('span', {}, element(`span.swatch.${color(part)}`), label(part))),
      planned,
      !parts.length && !planned.length && !loan && element('span.muted', {}, 'free')),
    loan && element('div.small.loan', {}, `Lent to ${loan.user}${loan.overdue ? ', and overdue' : ` until ${loan.until ? moment(loan.until) : 'their job ends'}`}`),
    element('div.muted.small', {}, readings.map(([value, factor, unit]) => `${Math.round(value * factor)}${unit}`).join(' · ')),
  );
}
