import {chatWith} from './chat.js';
import {badge, byId, element, number, show} from './dom.js';
import {key} from './key.js';
import {snippets} from './snippets.js';

const NOTES = {
  asleep: 'Your first request loads it.',
  loading: 'It will answer shortly.',
  unknown: 'Its host does not report. It may still answer.',
};
let chosen;

export function showModels(status) {
  const {models, user} = status;
  const model = models.find(one => one.name === chosen) ?? models.find(one => one.task === 'chat') ?? models[0];
  const choose = name => {
    chosen = name;
    showModels(status);
  };
  chosen = model?.name;
  byId('limits').textContent = describeKey(user);
  show(byId('model-list'), [models, chosen], () => models.length
    ? models.map((one, position) => item(one, position, choose))
    : element('li.panel.muted', {}, 'There is no model for your key yet.'));
  byId('model').hidden = !model;
  if (model) {
    byId('use-title').textContent = `Use ${model.name} from your code`;
    show(byId('snippets'), [model.name, model.task], () => snippets(model, key.get()).map(snippet));
    chatWith(model);
  }
}

function describeKey(user) {
  const limits = [
    user.max_requests && `${user.max_requests} at once`,
    user.requests_per_minute && `${number(user.requests_per_minute)} a minute`,
  ].filter(Boolean);
  return [
    `OpenAI's and Anthropic's clients both work with ${location.origin}.`,
    limits.length ? `Your requests are limited to ${limits.join(' and ')}.` : '',
    user.expires ? `Your key's last day is ${user.expires}.` : '',
  ].join(' ');
}

function item(model, position, choose) {
  const context = model.context && `${number(model.context)} tokens of context`;
  const facts = [model.task, context, model.features.join(', ')].filter(Boolean);
  const attributes = {id: `model-${position}`, type: 'button', 'aria-pressed': model.name === chosen};
  return element('li', {}, element('button.model', {...attributes, onclick: () => choose(model.name)},
    element('span.row', {}, element('strong', {}, model.name), badge(model.state)),
    element('span.muted.small', {}, facts.join(' · ')),
    NOTES[model.state] && element('span.muted.small', {}, NOTES[model.state]),
  ));
}

function snippet({title, parts}) {
  const text = parts.map(part => part.secret ? element('span.secret', {}, part.secret) : part);
  const code = element('pre', {tabindex: 0, 'aria-label': title}, text);
  // The clipboard's own API is only for pages that are served with TLS.
  const copy = ({target}) => {
    getSelection().selectAllChildren(code);
    target.textContent = document.execCommand('copy') ? 'Copied' : 'Selected';
    setTimeout(() => target.textContent = 'Copy', 1500);
  };
  const button = element('button.quiet', {type: 'button', 'aria-label': `Copy for ${title}`, onclick: copy}, 'Copy');
  return element('div.snippet', {}, element('div.row', {}, element('h3', {}, title), button), code);
}
