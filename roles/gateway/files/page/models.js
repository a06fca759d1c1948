import {chatWith} from './chat.js';
import {badge, byId, counted, element, moment, number, show} from './dom.js';
import {key} from './key.js';
import {snippets} from './snippets.js';
import {SECRET} from './tools.js';

const NOTES = {
  asleep: 'Your first request loads it.',
  loading: 'It will answer shortly.',
  lent: 'Its card is lent until a job ends.',
  unknown: 'Its host does not report. It may still answer.',
};
const FAULTY = 'Something is wrong with it. An admin can see why.';
let latest, tool = 'curl';

export function showModels(status = latest) {
  const {models, user} = latest = status, stored = sessionStorage.getItem('model');
  const model = models.find(one => one.name === stored) ?? models.find(one => one.task === 'chat' && !one.is_faulty) ?? models[0];
  if (model && !stored) {  // or a change of state would change the chat
    sessionStorage.setItem('model', model.name);
  }
  show(byId('limits'), user, () => describeKey(user));
  show(byId('model-list'), [models, model?.name], () => models.length
    ? models.map((one, position) => item(one, position, one === model))
    : element('li.panel.muted', {}, 'There is no model for your key yet.'));
  byId('model').hidden = !model;
  if (model) {
    byId('use-title').textContent = `Use ${model.name} from your code`;
    show(byId('snippets'), [model.name, model.task, model.features, model.context, tool], () => tabs(snippets(model, key.get())));
    chatWith(model);
  }
}

function choose(name) {
  sessionStorage.setItem('model', name);
  showModels();
  const {top, bottom} = byId('model').getBoundingClientRect();
  if (top > innerHeight / 2 || bottom < innerHeight / 2) {  // it lies below the list on a phone, and may end above a long one
    byId('model').scrollIntoView();
  }
}

function describeKey({max_requests, requests_per_minute, expires, priority, budget}) {
  const limits = [max_requests && `${max_requests} at once`, requests_per_minute && `${number(requests_per_minute)} a minute`].filter(Boolean);
  const rules = [
    limits.length > 0 && `Your requests are limited to ${limits.join(' and ')}.`,
    priority !== 'normal' && `Your key has a ${priority} priority.`,
    expires && `Your key's last day is ${expires}.`,
  ].filter(Boolean);
  return [
    element('p.muted', {}, "OpenAI's clients take the address ", element('code', {}, `${location.origin}/v1`), ", and Anthropic's take it without /v1. ", rules.join(' ')),
    budget && element(`p.budget${budget.left ? '' : '.error'}`, {},
      element('meter', {value: budget.left, max: budget.tokens_per_day, 'aria-hidden': true}),
      `You have ${number(budget.left)} of your ${number(budget.tokens_per_day)} tokens left. They renew on ${moment(budget.renews)}.`),
  ];
}

function item(model, position, isChosen) {
  const context = model.context && `${number(model.context)} tokens of context`;
  const queue = [
    model.running > 0 && `${model.running}${model.places ? ` of ${counted(model.places, 'place')}` : ''} in use`,
    model.waiting > 0 && `${number(model.waiting)} waiting`,
  ].filter(Boolean);
  const speed = [
    model.tokens_per_second && `${number(Math.round(model.tokens_per_second))} tokens a second`,
    model.first_token_seconds !== null && `the first after ${model.first_token_seconds.toFixed(1)} s`,
  ];
  const lines = [
    [model.task, context, model.features.join(', ')],
    queue.length || model.state !== 'ready' ? queue : ['No queue'],
    model.tokens_per_second ? speed : [],
    [model.is_faulty ? FAULTY : model.lent_until ? `Its card is lent until ${moment(model.lent_until)}.` : NOTES[model.state]],
  ].map(line => line.filter(Boolean).join(' · '));
  const attributes = {id: `model-${position}`, type: 'button', 'aria-pressed': isChosen, onclick: () => choose(model.name)};
  return element('li', {}, element('button.model', attributes,
    element('span.row', {}, element('strong', {}, model.name), badge(model.state, model.is_faulty)),
    lines.map(line => line && element('span.muted.small', {}, line)),
  ));
}

function tabs(all) {
  const shown = all.find(one => one.title === tool) ?? all[0];
  const buttons = all.map(({title}, position) => element('button.quiet', {
    id: `tool-${position}`,
    type: 'button',
    'aria-pressed': title === shown.title,
    onclick: () => {
      tool = title;
      showModels();
    },
  }, title));
  return [element('div.tools', {}, buttons), snippet(shown)];
}

function snippet({title, hint = '', text, secret}) {
  const [before, after] = text.split(SECRET);
  const code = element('pre', {tabindex: 0, 'aria-label': title}, before, element('span.secret', {}, secret), after);
  // The clipboard's own API is only for pages that are served with TLS.
  const copy = ({target}) => {
    getSelection().selectAllChildren(code);
    target.textContent = document.execCommand('copy') ? 'Copied' : 'Selected';
    setTimeout(() => target.textContent = 'Copy', 1500);
  };
  const button = element('button.quiet', {type: 'button', 'aria-label': `Copy for ${title}`, onclick: copy}, 'Copy');
  return element('div.snippet', {}, element('div.row', {}, element('span.muted.small', {}, hint), button), code);
}
