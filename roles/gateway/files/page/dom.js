// Every element is made here, and text only ever becomes a text node.
export const byId = id => document.getElementById(id);

export function element(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split('.'), made = document.createElement(name);
  made.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (key === 'style') {
      Object.assign(made.style, value);
    } else if (key.startsWith('on')) {
      made[key] = value;
    } else {
      made.setAttribute(key, value);
    }
  }
  made.append(...children.flat().filter(child => child || child === 0));
  return made;
}

const shown = new WeakMap();

// It leaves a part alone while its data is the same, and keeps the focus where it was.
export function show(parent, data, build) {
  const text = JSON.stringify(data), focused = parent.contains(document.activeElement) && document.activeElement.id;
  if (shown.get(parent) !== text) {
    shown.set(parent, text);
    parent.replaceChildren(...[build()].flat().filter(Boolean));
    byId(focused)?.focus({preventScroll: true});
  }
}

export const number = value => value.toLocaleString('en');
export const compact = value => value.toLocaleString('en', {notation: 'compact', maximumFractionDigits: 1});
export const gib = bytes => (bytes / 2 ** 30).toFixed(1);
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? '' : 's'}`;
export const moment = seconds => new Date(seconds * 1000).toLocaleString('en', {month: 'short', day: 'numeric', hour: 'numeric', minute: '2-digit', timeZoneName: 'short'});

export function badge(state, isFaulty = false) {
  const tone = isFaulty ? 'bad' : {ready: 'good', ok: 'good', loading: 'busy', lent: 'busy', failed: 'bad', down: 'bad', lost: 'bad'}[state] ?? 'idle';
  return element(`span.badge.${tone}`, {}, state);
}
