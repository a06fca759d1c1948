import {call, events} from './api.js';
import {byId, element} from './dom.js';

const send = byId('send');  // an answer may end after the page has been erased
let model, history = [], running = null;

export function chatWith(chosen) {
  if (chosen.name !== model?.name) {
    clear();
  }
  model = chosen;
  byId('chat').hidden = model.task !== 'chat';
  byId('chat-title').textContent = `Try ${model.name}`;
}

function clear() {
  running?.abort();
  history = [];
  byId('messages').replaceChildren();
}

async function ask(question) {
  const log = byId('messages'), earlier = history, messages = [...history, {role: 'user', content: question}];
  const thoughts = element('span.thoughts'), text = element('span');
  const note = element('span.note', {}, model.state === 'asleep' ? 'Loading the model…' : 'Waiting…');
  const answer = element('div.message.assistant', {'aria-busy': true}, thoughts, text, note);
  log.append(element('div.message.user', {}, question), answer);
  log.scrollTop = log.scrollHeight;
  running = new AbortController();
  send.textContent = 'Stop';
  try {
    const body = JSON.stringify({model: model.name, messages, stream: true});
    let ending;
    for await (const event of events(await call('/v1/chat/completions', {method: 'POST', body, signal: running.signal}))) {
      if (event.error) {
        throw new Error(event.error.message);
      }
      const {delta = {}, finish_reason: reason} = event.choices?.[0] ?? {};
      const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
      thoughts.textContent += delta.reasoning_content ?? delta.reasoning ?? '';
      text.append(delta.content ?? '');
      note.textContent = '';
      ending ??= reason;
      log.scrollTop = isAtEnd ? log.scrollHeight : log.scrollTop;
    }
    note.textContent = !ending ? 'The answer was cut off.' : ending === 'length' ? 'The context is full.' : '';
  } catch (failure) {
    note.textContent = failure.name === 'AbortError' ? 'Stopped.' : failure.message;
    note.classList.toggle('error', failure.name !== 'AbortError');
  }
  if (text.textContent && history === earlier) {
    history = [...messages, {role: 'assistant', content: text.textContent}];
  }
  answer.removeAttribute('aria-busy');
  running = null;
  send.textContent = 'Send';
}

byId('ask').onsubmit = event => {
  event.preventDefault();
  const question = byId('question').value.trim();
  if (running) {
    running.abort();
  } else if (question) {
    byId('question').value = '';
    ask(question);
  }
};
byId('question').onkeydown = event => {
  if (event.key === 'Enter' && !event.shiftKey && !event.isComposing) {
    event.preventDefault();
    running || byId('ask').requestSubmit();
  }
};
byId('clear').onclick = clear;
