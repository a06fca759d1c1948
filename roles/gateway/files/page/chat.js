import {parts, receive} from './answers.js';
import {byId, element} from './dom.js';
import {markdown} from './markdown.js';
import {asDataUrl} from './pictures.js';

// An answer may end after the page has been erased.
const [log, box, send, stop, notice, preview] = ['messages', 'question', 'send', 'stop', 'notice', 'preview'].map(byId);
const chats = new Map();  // by model. Each goes on while another is shown
let model, chat, isEnded = false;

export function chatWith(chosen) {
  const isOther = chosen.name !== model?.name;
  model = chosen;
  byId('chat').hidden = model.task !== 'chat';
  byId('attach').hidden = !model.features.includes('images');
  byId('chat-title').textContent = `Try ${model.name}`;
  if (isOther) {
    if (chat) {
      chat.draft = box.value;
    }
    const stored = JSON.parse(sessionStorage.getItem(`chat ${model.name}`));
    chat = chats.get(model.name) ?? {name: model.name, turns: [], draft: '', notice: '', ...stored};
    chats.set(model.name, chat);
    draw();
  }
}

export function endChat() {
  chats.forEach(one => one.running?.abort());
  chats.clear();
  isEnded = true;
}

function save({name, turns, notice}, draft = '') {
  try {
    sessionStorage.setItem(`chat ${name}`, JSON.stringify({turns, notice, draft}));
  } catch {  // the storage is full, so this chat lasts only until a reload
    sessionStorage.removeItem(`chat ${name}`);
  }
}

function draw() {
  log.replaceChildren(...[...chat.turns, ...chat.pending ?? []].map(message));
  log.scrollTop = log.scrollHeight;
  box.value = chat.draft;
  drawControls();
}

function drawControls() {
  notice.textContent = chat.notice;
  send.disabled = Boolean(chat.running);
  stop.hidden = !chat.running;
  preview.replaceChildren(...chat.picture ? [
    element('img', {src: chat.picture, alt: 'The picture to send'}),
    element('button.quiet', {type: 'button', onclick: () => attach(chat, null)}, 'Remove'),
  ] : []);
}

function message(turn) {
  if (turn.role === 'user') {
    return element('div.message.user', {}, turn.picture && element('img', {src: turn.picture, alt: 'Your picture'}), turn.text);
  }
  const thinking = element('details.thoughts', {}, element('summary'), element('div'));
  return fill(element('div.message.assistant', {}, thinking, element('div.answer'), element('span.note')), turn);
}

function fill(shown, turn) {
  const [thinking, answer, note] = shown.children, {thoughts, text} = parts(turn), isBusy = turn === chat.pending?.[1];
  thinking.hidden = !thoughts;
  thinking.firstChild.textContent = isBusy && !text ? 'Thinking…' : 'Thoughts';
  thinking.lastChild.textContent = thoughts;
  answer.replaceChildren(...markdown(text));
  note.textContent = turn.note ?? (!isBusy || thoughts || text ? '' : model.state === 'asleep' ? 'Loading the model…' : 'Waiting…');
  shown.setAttribute('aria-busy', isBusy);
  return shown;
}

async function ask(own, question) {
  const answer = {role: 'assistant', text: '', thoughts: ''};
  let frame;
  const drawAnswer = () => {
    const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
    frame = null;
    if (own === chat && own.pending?.[1] === answer) {
      fill(log.lastChild, answer);
      log.scrollTop = isAtEnd ? log.scrollHeight : log.scrollTop;
    }
  };
  const running = new AbortController();
  Object.assign(own, {running, pending: [question, answer], draft: '', picture: null, notice: ''});
  save(own, question.text);  // for a reload in the middle of the answer
  draw();
  const told = await receive(own.name, [...own.turns, question], answer, running.signal, () => frame ??= requestAnimationFrame(drawAnswer));
  if (isEnded || own.running !== running) {
    return;
  }
  Object.assign(own, {running: null, pending: null, notice: told, draft: own === chat ? box.value : own.draft});
  if (answer.text || answer.thoughts) {
    own.turns.push(question, answer);
  } else {  // it is not part of the conversation, so it goes back to be sent again
    Object.assign(own, {draft: [question.text, own.draft].filter(Boolean).join('\n'), picture: own.picture ?? question.picture});
  }
  save(own, own.draft);
  if (own === chat && own.turns.at(-1) === answer) {
    fill(log.lastChild, answer);
    log.scrollTop = log.scrollHeight;
    drawControls();
  } else if (own === chat) {
    draw();
  }
}

async function attach(own, file) {
  try {
    Object.assign(own, {picture: file && await asDataUrl(file), notice: ''});
  } catch {
    own.notice = 'That file is no picture that this browser can read. Try a JPEG or a PNG.';
  }
  drawControls();
}

byId('ask').onsubmit = event => {
  event.preventDefault();
  if (!chat.running && (box.value.trim() || chat.picture)) {
    ask(chat, {role: 'user', text: box.value.trim(), picture: chat.picture});
  }
};
box.onkeydown = event => {
  if (event.key === 'Enter' && !event.shiftKey && !event.isComposing) {
    event.preventDefault();
    byId('ask').requestSubmit();
  }
};
box.onpaste = ({clipboardData: {files}}) => {
  if (files.length && model.features.includes('images')) {
    attach(chat, files[0]);
  }
};
byId('attach').onclick = () => byId('picture').click();
byId('picture').onchange = ({target}) => {
  attach(chat, target.files[0]);
  target.value = '';
};
stop.onclick = () => chat.running?.abort();
byId('clear').onclick = () => {
  chat.running?.abort();
  save(Object.assign(chat, {running: null, pending: null, turns: [], notice: '', draft: box.value}));
  draw();
};
